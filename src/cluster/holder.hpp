#pragma once

// A member's share in keeping its domain's persistent buffers: a listening socket, and a descriptor
// for each name. Nothing is mapped here, and no connection is kept.
//
// 1. A publisher claims a version in the roster, offers it to every member, and then commits it.
// 2. An offer is a connection with one packet. It waits in the member's listening queue, its
//    mailbox, so it needs nothing of the member, and outlives the publisher.
// 3. A member that holds what has not been committed does the rest itself after a while, since the
//    publisher may be dead or paused. Doing it twice is harmless.
// 4. Nothing older than the roster's current stamp is accepted or handed out.
// 5. A member compares itself with the roster when it joins, when its mailbox may have overflowed
//    and at a knock, and searches for what it lacks. It listens before it looks, and a publisher
//    looks for newcomers after it has offered, so each version reaches it one way or the other.
//
// Thread-safe. One mutex guards everything, and no call waits for another process while holding it.
// The engine and the calling threads both do the work. Any call may throw os::SystemError.

#include <atomic>
#include <condition_variable>
#include <list>
#include <tailrace/error.hpp>

#include "cluster/search.hpp"
#include "os/events.hpp"

namespace tailrace::detail {

class Holder {
 public:
  /// The most names that may be published at once, and that may be used in a domain's life.
  static constexpr std::size_t published_limit = 128;
  static constexpr std::size_t used_limit = 4096;

  struct Found {
    Edition edition;
    /// The version that the member holds now, or 0. Relaxed: get() takes the mutex.
    std::shared_ptr<const std::atomic<std::uint64_t>> latest;
  };
  struct Published {
    std::uint64_t version = 0;
    bool kept = false;  ///< Whether it reached another member that holds everything.
  };

  /// If the domain cannot be joined now, each later call tries again and says why not.
  static std::shared_ptr<Holder> create(const os::DomainDirectory& directory,
                                        std::shared_ptr<Engine> engine, Holding holding);
  /// Throws InputError unless this can name a persistent buffer.
  static void check_name(std::string_view name);

  Holder(const os::DomainDirectory& directory, Holding holding);
  Holder(const Holder&) = delete;
  Holder& operator=(const Holder&) = delete;
  ~Holder() { leave(); }

  /// Gives the edition its stamp.
  Result<Published> publish(Edition edition);
  /// Returns whether the name was published.
  Result<bool> remove(const std::string& name);
  /// Waits for a version above `after`.
  Result<Found> get(const std::string& name, std::uint64_t after, Deadline deadline);
  /// In order of name.
  Result<std::vector<Edition>> list(Deadline deadline);

  /// Answers those who have asked already, and lets go of everything. Calls then end as closed.
  void leave() noexcept;

  // For a supervisor that passes editions between hosts.

  /// It is rung whenever the member holds something new.
  void set_bell(std::shared_ptr<const os::Bell> bell);
  /// All that it holds, with the removals.
  std::vector<Edition> held();
  /// Publishes or removes under the edition's own stamp, unless this host has as new a one.
  void adopt(const Edition& edition);

  const Roster& roster() const noexcept { return roster_; }

 private:
  using Lock = std::unique_lock<std::mutex>;
  struct Shelf {
    Edition edition;  ///< It loses its memory once the roster shows it to be out of date.
    std::shared_ptr<std::atomic<std::uint64_t>> latest =
        std::make_shared<std::atomic<std::uint64_t>>(0);
  };
  /// How far an offer has got.
  struct Reach {
    std::set<std::string> reached;
    std::set<std::string> full;
    bool kept = false;
  };

  // In holder.cpp: the calls.
  bool begin_call();
  void want(const std::string& name);
  void forget_unwanted();
  Result<> check_room(const std::string& name) const;
  Result<bool> announce(Lock& lock, const Edition& edition);
  void wait(Lock& lock, Deadline deadline);

  // In holder_service.cpp: dealing with the other members.
  void join();
  void on_event();
  void service();
  void hear();
  void hear_callers();
  void answer(const os::Fd& caller, const std::vector<Edition>& request) const;
  void consider(Edition edition);
  void shelve(Edition edition);
  void review(bool insist);
  void offer(const Edition& edition, Reach& reach) const;
  void finish_announcements();
  bool wants(const std::string& name) const;
  Stamp stamp_held(const std::string& name) const;

  const Roster roster_;
  const Holding holding_;
  std::unique_ptr<Task> task_;
  std::shared_ptr<const os::Bell> bell_;

  std::mutex mutex_;
  std::condition_variable changed_;
  os::Fd listener_;
  std::list<os::Fd> callers_;  ///< Connected, but yet to speak.
  int accepted_ = 0;           ///< Since the mailbox was last empty.
  std::map<std::string, Shelf> shelves_;
  std::set<std::string> wanted_;  ///< On demand only.
  unsigned listing_ = 0;          ///< Calls of list() under way, for which every name is wanted.
  std::map<std::string, Clock::time_point> uncommitted_;  ///< With when to step in.
  std::set<std::string> stalled_;  ///< Members whose mailboxes were waited for in vain.
  Search search_;
  bool review_due_ = false;
  bool closed_ = false;
};

}  // namespace tailrace::detail
