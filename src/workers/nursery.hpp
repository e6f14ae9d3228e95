#pragma once

// The workers whose parent is this process: a master on its own, or a supervisor. It starts them,
// passes notes to and from them, and sees them end. No call waits for one, and none takes a signal.
// One thread at a time.
//
// A worker's line is its lifeline (see os/lifeline.hpp), which it disarms only while it watches the
// line itself. So after the Briefing nothing is sent to it until it is Ready, and nothing after its
// dismissal.

#include <functional>
#include <map>

#include "cluster/line.hpp"
#include "os/domain.hpp"
#include "os/events.hpp"
#include "os/process.hpp"
#include "workers/notes.hpp"

namespace tailrace::detail {

class Nursery {
 public:
  /// How long a worker has to end by itself once it is dismissed.
  static constexpr auto grace = std::chrono::seconds(5);

  /// Gets Ready and WorkerGone, and must not call back.
  using Say = std::function<void(const SideNote& note)>;

  /// The workers' nodes will be in that domain.
  Nursery(os::DomainDirectory domain, Say say) : domain_(std::move(domain)), say_(std::move(say)) {}
  Nursery(const Nursery&) = delete;
  Nursery& operator=(const Nursery&) = delete;
  /// Kills those that are left.
  ~Nursery();

  /// When its descriptor is readable, call tick(). Others may watch in it, under a worker's ticket.
  const os::EventSet& events() const noexcept { return events_; }

  /// When tick() is next due, if no event comes.
  Clock::time_point next_limit() const noexcept { return next_limit_; }

  /// `hire.command` is not empty, and `program` is its file; "" if there is none.
  void start(const Hire& hire, const std::string& program, Reach reach,
             os::Surroundings surroundings = {});
  /// A MasterDoor or a dismissal. One for a worker that is not here is passed over.
  void hear(const SideNote& note);
  /// Does all that is due. `stirred` gets each ticket with an event.
  void tick(const std::function<void(WorkerTicket)>& stirred = {});

 private:
  struct Child {
    explicit Child(os::Fd socket) : line(std::move(socket)) {}

    Line line;
    std::unique_ptr<os::Process> process;
    os::Fd end_watch;
    Clock::time_point kill_at = Clock::time_point::max();
    bool ready = false;
    bool dismissed = false;
    std::string fault;  ///< Why it was killed, if that says more than the signal does.
  };

  void set_limit(Child& child, Clock::duration time);
  void attend(WorkerTicket ticket);
  void listen_to(WorkerTicket ticket, Child& child);

  const os::DomainDirectory domain_;
  const Say say_;
  const os::EventSet events_;
  std::map<WorkerTicket, Child> children_;
  Clock::time_point next_limit_ = Clock::time_point::max();  ///< None is sooner.
};

}  // namespace tailrace::detail
