#pragma once

// What lies behind Calls. It is a context of the rank's mesh, whose lock guards all of it, so a
// call that comes or an answer takes no other. A call is sent, ended and completed only under that
// lock, and no user's code runs there.

#include <array>
#include <list>
#include <optional>

#include "call/crew.hpp"
#include "call/note.hpp"
#include "group/team.hpp"

namespace tailrace::detail {

class CallCore final : public MeshContext,
                       public Consignor,
                       public std::enable_shared_from_this<CallCore> {
 public:
  /// It has a context of its own beside the group's.
  CallCore(const Team& group, std::size_t width);

  // These take the lock, if they need it.

  void open();
  void start();
  /// Unless every rank has finished, they are told.
  void close() noexcept;
  Result<> finish(Deadline deadline);

  const Team& team() const noexcept { return team_; }
  NodeCore& node() const noexcept { return node_; }

  std::shared_ptr<Awaited> call(int rank, const FunctionId& id, Packer& arguments,
                                MakeAwaited make);
  bool drive(Awaited& call, Deadline deadline) noexcept;
  void take_back(const Awaited& call, Status why) noexcept;

  void define(const FunctionId& id, std::unique_ptr<Handler> handler);
  void run(Invocation& call) noexcept;
  void answer(int rank, const CallNote& note, Message& message) noexcept;
  void defer(std::uint16_t depth, bool deferred);

  // These and all the rest need it.

  /// For a counted call.
  void note_begun(const Invocation& call) noexcept;
  void tell_failure(int rank, std::uint16_t slot, const Result<>& why);

 private:
  struct Function {
    FunctionId id;
    std::unique_ptr<Handler> handler;
    const Function* next = nullptr;  ///< In its bucket.
  };
  /// Another rank, or this one, as a caller sees it.
  struct Callee {
    std::optional<std::string> gone;  ///< Why.
    bool far = false;
    std::size_t unbegun = 0;  ///< The bytes of counted calls that it has yet to begin.
    std::list<Message> held;  ///< Calls that wait for that to fall.
    bool idle = false;        ///< It has said so, to this rank as the leader, in this round.
  };

  void arrive(int from, Message& message) override;
  void rank_ended(int job_rank) override;
  void shut() override;
  void gone(int to, Message& message, Result<> outcome) override;

  void post(int rank, Message& message) {
    address_frame(message[0].header, team_.id, GroupFrame::port);
    mesh_.post(team_.members[rank], message, this);
  }
  void tell(int rank, const CallNote& note, Message message = {}) {
    note.put_on(message);
    post(rank, message);
  }
  void note_gone(int rank, std::string why);
  int size() const noexcept { return team_.size(); }

  Result<> objection_to(int rank);
  void hold(int rank, Message& message);
  void send_held(int rank);
  void hear_answer(int from, const CallNote& note, Message& message);
  void fail(std::uint16_t slot, Status status, const std::string& why);
  std::shared_ptr<Awaited> vacate(std::uint16_t slot);
  void hear_of_finishing(int from, const CallNote& note);
  bool step_finishing();
  Result<> wait_until_finished(Deadline deadline);
  std::string describe_laggards() const;

  const Function* find(std::uint32_t name_hash) const noexcept;

  const Team team_;
  Mesh& mesh_;
  NodeCore& node_;
  CallCrew crew_;
  bool function_drives_ = false;

  /// [function] Read with no lock: a function is complete before it is linked in, and stays.
  std::array<std::atomic<const Function*>, 64> buckets_{};

  std::list<Function> functions_;
  std::vector<Callee> callees_;
  std::vector<std::shared_ptr<Awaited>> slots_;
  std::vector<std::uint16_t> free_slots_;
  /// The last small call that a thread waited for. It is freed while the next is on its way.
  std::shared_ptr<Awaited> spent_;
  bool closed_ = false;   ///< To new calls, either way.
  bool closing_ = false;  ///< Somebody is in close(), or has been.
  bool attached_ = false;

  CallSignal finishing_changed_;
  std::size_t finishers_ = 0;
  int leader_ = 0;           ///< The lowest rank that has not gone.
  bool asked_ = true;        ///< The leader waits to hear that this rank is idle.
  bool has_called_ = false;  ///< Since it last said so.
  bool any_called_ = false;  ///< For the leader: in this round.
  int idle_below_ = 0;       ///< For the leader: lower ranks are idle or gone.
  bool finished_ = false;
};

}  // namespace tailrace::detail
