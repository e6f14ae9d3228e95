#pragma once

// What lies behind a Future. Not for users.
//
// A promise has one producer, which fills in the result and then completes it, once, and one
// consumer, which takes the result after that. Its lock is a leaf. Completing a promise that has an
// engine runs no user's code, so a producer may do that under a lock of its own.

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <exception>
#include <memory>
#include <mutex>
#include <tailrace/deadline.hpp>
#include <tailrace/error.hpp>
#include <type_traits>
#include <utility>
#include <vector>

namespace tailrace::detail {
class Engine;
}  // namespace tailrace::detail

#pragma GCC visibility push(default)
namespace tailrace::detail {

/// Something to be done once.
class Job {
 public:
  virtual ~Job() = default;
  virtual void run() noexcept = 0;
};

template <class Function>
std::unique_ptr<Job> make_job(Function function) {
  struct Call final : Job {
    explicit Call(Function&& given) : call(std::move(given)) {}
    void run() noexcept override { call(); }
    Function call;
  };
  return std::make_unique<Call>(std::move(function));
}

class Cancellable {
 public:
  virtual ~Cancellable() = default;
  /// Ends with `why`, unless it is too late. Returns what it waits for, to be withdrawn in turn.
  virtual std::shared_ptr<Cancellable> withdraw(Status why) noexcept = 0;
};

class Promise : public Cancellable {
 public:
  /// With no engine, the continuation runs on whichever thread finds the promise complete.
  explicit Promise(std::shared_ptr<Engine> engine) noexcept;

  // For the producer.

  virtual Result<>& outcome() noexcept = 0;
  void set_exception(std::exception_ptr exception) noexcept { exception_ = std::move(exception); }
  void complete() noexcept;
  void fail(Result<> failure) noexcept;
  /// Cancelling this now cancels `source`, at once if that has been asked for already.
  void depend_on(const std::shared_ptr<Cancellable>& source) noexcept;
  /// As depend_on(), and takes the source's engine for want of one.
  void follow(const std::shared_ptr<Promise>& source) noexcept;
  /// For an operation that has no use but its result.
  void cancel_when_dropped() noexcept { cancel_when_dropped_ = true; }

  // For the consumer.

  bool ready() const noexcept { return ready_.load(std::memory_order_acquire); }  // [ready]
  bool inherited() const noexcept;
  /// Throws Error if it would have to block in a callback.
  bool wait(Deadline deadline);
  /// Whether a coroutine may take the result without suspending.
  bool may_go_on() const noexcept;
  /// Throws Error if there is a continuation already.
  void continue_with(std::unique_ptr<Job> job);
  /// Has `witness->notice(index)` called once this is complete, if the witness still lives. It gets
  /// this promise's engine for want of one. There may be any number, beside the continuation.
  void tell(const std::shared_ptr<Promise>& witness, std::size_t index);
  void cancel() noexcept;
  /// Nobody will take the result.
  virtual void abandon() noexcept;
  /// The future has gone without taking the result.
  static void drop(std::shared_ptr<Promise> promise) noexcept;

  /// While one lives, this thread is running the coroutine that `promise` belongs to, if any.
  class Resumption {
   public:
    explicit Resumption(const Promise* promise) noexcept;
    Resumption(const Resumption&) = delete;
    Resumption& operator=(const Resumption&) = delete;
    ~Resumption();

   private:
    const Promise* outer_;
  };
  /// Whether this thread is running a coroutine that has been cancelled. What it begins then is
  /// cancelled from the start, or a loop that never had to wait would never stop.
  static bool caller_is_cancelled() noexcept;

 protected:
  std::shared_ptr<Cancellable> withdraw(Status why) noexcept override;
  /// An operation that a waiting thread can drive by itself overrides this.
  virtual bool block_until(Deadline deadline) noexcept;
  /// The result is wanted soon, but no thread will block for it. Called with no lock held.
  virtual void hurry() noexcept {}
  /// Called on the producer's thread, perhaps under its lock.
  virtual void notice(std::size_t /*index*/) noexcept {}

  std::exception_ptr exception_;

 private:
  void adopt(const std::shared_ptr<Engine>& engine) noexcept;

  const std::uint32_t generation_;
  bool cancel_when_dropped_ = false;
  std::atomic<bool> ready_{false};
  std::atomic<bool> cancelled_{false};

  mutable std::mutex mutex_;
  std::condition_variable completed_;
  std::shared_ptr<Engine> engine_;
  std::unique_ptr<Job> continuation_;
  std::weak_ptr<Cancellable> source_;
  std::vector<std::pair<std::weak_ptr<Promise>, std::size_t>> witnesses_;
};

template <class T>
class PromiseOf : public Promise {
 public:
  static_assert(std::is_void_v<T> || std::is_default_constructible_v<T>,
                "a Result needs a default-constructible value: wrap this one in std::optional");

  explicit PromiseOf(std::shared_ptr<Engine> engine = {}) noexcept : Promise(std::move(engine)) {}

  Result<>& outcome() noexcept final { return result_; }

  /// Takes a value or a Result.
  template <class Value>
  void set(Value&& value) {
    if constexpr (std::is_base_of_v<Result<>, std::remove_cvref_t<Value>>) {
      result_ = Result<T>(std::forward<Value>(value));
    } else {
      T converted = std::forward<Value>(value);
      result_ = Result<T>(std::move(converted));
    }
  }
  /// The result stays with `other`, which is complete, so that it can tell if nobody takes it.
  void refer_to(const std::shared_ptr<PromiseOf>& other) noexcept {
    holder_ = other->holder_ ? other->holder_ : other;
  }
  Result<T> take() {
    PromiseOf& holder = holder_ ? *holder_ : *this;
    holder.settle();
    if (holder.exception_) std::rethrow_exception(std::exchange(holder.exception_, nullptr));
    return std::move(holder.result_);
  }

 protected:
  /// For a result that is put together only as it is taken, on the consumer's thread. May throw.
  virtual void settle() {}

  Result<T> result_{Result<>()};

 private:
  std::shared_ptr<PromiseOf> holder_;
};

}  // namespace tailrace::detail
#pragma GCC visibility pop
