#pragma once

// Operations that wait their turn for one thing: an end of a channel, or a pool. Thread-safe.
//
// An operation is attempted, expired, withdrawn and completed only under its queue's lock, so it
// completes once, in order, and a cancellation either comes before its effect or does nothing.
// That lock comes before every other of the library's. No user's code runs under it.

#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <tailrace/detail/promise.hpp>
#include <vector>

#include "os/events.hpp"
#include "progress/engine.hpp"

namespace tailrace::detail {

class OperationQueue;

class Operation {
 public:
  /// Nothing if the operation is over, and its outcome set. Otherwise when to try again, if no bell
  /// has rung by then.
  using Retry = std::optional<Clock::time_point>;
  static constexpr Clock::time_point at_a_ring = Clock::time_point::max();

  virtual ~Operation() = default;

 protected:
  /// Never blocks. With `arm`, a failure asks for one of the queue's bells to be rung.
  virtual Retry attempt(bool arm) = 0;
  /// Sets the outcome, and completes the promise.
  virtual void finish(std::optional<Result<>> failure) noexcept = 0;
  void leave_queue(Status why) noexcept;

 private:
  friend class OperationQueue;
  using Line = std::list<std::shared_ptr<Operation>>;
  using Expiries = std::multimap<Clock::time_point, Operation*>;

  std::weak_ptr<OperationQueue> queue_;
  std::optional<Line::iterator> place_;
  std::optional<Expiries::iterator> expiry_;
};

/// An operation that is its own promise.
template <class T>
class OperationOf : public Operation, public PromiseOf<T> {
 public:
  using PromiseOf<T>::PromiseOf;

 protected:
  void finish(std::optional<Result<>> failure) noexcept override {
    if (failure) this->outcome() = std::move(*failure);
    this->complete();
  }

 private:
  std::shared_ptr<Cancellable> withdraw(Status why) noexcept final {
    leave_queue(why);
    return nullptr;
  }
};

/// A pending operation must keep alive whatever owns its queue and the bells.
class OperationQueue : public std::enable_shared_from_this<OperationQueue> {
 public:
  OperationQueue(std::shared_ptr<Engine> engine, std::vector<const os::Bell*> bells,
                 std::size_t limit)
      : engine_(std::move(engine)), bells_(std::move(bells)), limit_(limit) {}
  ~OperationQueue() { stop_listening(); }

  void begin(const std::shared_ptr<Operation>& operation, Deadline deadline);

 private:
  friend class Operation;

  void run();
  void listen();
  void stop_listening() noexcept;
  static Operation::Retry attempt(Operation& operation, bool arm) noexcept;
  void remove(Operation& operation) noexcept;
  void look_again(Clock::time_point time) const;

  const std::shared_ptr<Engine> engine_;
  const std::vector<const os::Bell*> bells_;
  const std::size_t limit_;

  std::mutex mutex_;
  Operation::Line line_;
  Operation::Expiries expiries_;
  std::unique_ptr<Task> task_;
  std::vector<os::Fd> duplicates_;  ///< The engine gives each descriptor to one task.
  bool listening_ = false;
};

}  // namespace tailrace::detail
