#pragma once

// What lies behind Calls. Thread-safe. The lock guards the calls that this rank has made, and the
// finishing; a call is sent, ended and completed only under it. It comes before the port's, is
// never held together with the crew's, and no user's code runs under it.

#include <array>
#include <list>
#include <optional>

#include "call/crew.hpp"
#include "call/note.hpp"

namespace tailrace::detail {

class CallCore : public std::enable_shared_from_this<CallCore> {
 public:
  CallCore(int ranks, std::size_t width)
      : crew_(*this, width), callees_(static_cast<std::size_t>(ranks)) {}
  void open(const Group& group);
  /// Unless every rank has finished, they are told.
  void close() noexcept;

  Port& port() const noexcept { return *port_; }
  NodeCore& node() const noexcept { return *node_; }
  CallCrew& crew() noexcept { return crew_; }
  int size() const noexcept { return static_cast<int>(callees_.size()); }
  bool inherited() const noexcept { return generation_ != fork_generation; }

  // The caller's side, in calling.cpp.

  std::shared_ptr<Awaited> call(int rank, const FunctionId& id, Packer& arguments,
                                MakeAwaited make);
  bool drive(const Promise& promise, Deadline deadline) noexcept;
  void take_back(const Awaited& call, Status why) noexcept;

  // The function's side, in serving.cpp.

  void define(const FunctionId& id, std::unique_ptr<Handler> handler);
  void run(Invocation& call) noexcept;
  void turn_away(const Invocation& call, const Result<>& why) const noexcept;
  void tell(int rank, CallNote note, Message&& message = {}) const noexcept;

  Result<> finish(Deadline deadline);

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

  void hear(int from, Message& message);
  void note_unsent(int to, const Message& message, const Result<>& why);
  void note_gone(int rank, std::string why);
  void stop_calling() noexcept;

  // These are called locked.
  Result<> send_or_hold(int rank, CallNote note, Message& message);
  void send_held(int rank);
  void hear_answer(int from, CallNote note, Message& message);
  void fail(std::uint16_t slot, Status status, const std::string& why);
  std::shared_ptr<Awaited> vacate(std::uint16_t slot);
  void hear_of_finishing(int from, CallNote note);
  bool step_finishing();
  std::string describe_laggards() const;

  const Function* find(std::uint32_t name_hash) const noexcept;
  void note_begun(const Invocation& call) const noexcept;

  const std::uint32_t generation_ = fork_generation;
  std::shared_ptr<Port> port_;
  NodeCore* node_ = nullptr;
  CallCrew crew_;
  std::atomic<bool> function_drives_{false};

  /// [function] Read with no lock: a function is complete before it is linked in, and stays.
  std::array<std::atomic<const Function*>, 64> buckets_{};

  mutable os::SpinLock lock_;
  std::list<Function> functions_;
  std::vector<Callee> callees_;
  std::vector<std::shared_ptr<Awaited>> slots_;
  std::vector<std::uint16_t> free_slots_;
  bool closed_ = false;
  bool shut_ = false;  ///< Somebody is in close(), or has been.

  std::condition_variable_any finishing_changed_;
  std::size_t finishers_ = 0;
  int leader_ = 0;           ///< The lowest rank that has not gone.
  bool asked_ = true;        ///< The leader waits to hear that this rank is idle.
  bool has_called_ = false;  ///< Since it last said so.
  bool any_called_ = false;  ///< For the leader: in this round.
  int idle_below_ = 0;       ///< For the leader: lower ranks are idle or gone.
  bool finished_ = false;
};

}  // namespace tailrace::detail
