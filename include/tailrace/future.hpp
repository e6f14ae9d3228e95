#pragma once

#include <coroutine>
#include <memory>
#include <tailrace/detail/promise.hpp>
#include <type_traits>
#include <utility>

#pragma GCC visibility push(default)
namespace tailrace {

template <class T = void>
class Future;

namespace detail {

template <class T>
struct Unwrap : std::type_identity<T> {};
template <class T>
struct Unwrap<Result<T>> : std::type_identity<T> {};
template <class T>
struct Unwrap<Future<T>> : std::type_identity<T> {};

/// The T of a function that returns a T, a Result<T> or a Future<T>.
template <class Function, class... Arguments>
using ValueOf =
    typename Unwrap<std::remove_cvref_t<std::invoke_result_t<Function&, Arguments...>>>::type;

template <class T>
class Awaiter;
template <class T>
class Coroutine;
struct FutureAccess;

}  // namespace detail

/// The Result of an operation that may still be going on. It comes exactly once: take it with
/// get(), then() or co_await, after which the future is empty. One thread at a time.
///
/// A coroutine may return a Future. It starts at once, on the caller's thread, and after each
/// co_await it goes on as a callback does. Its exception is thrown to whoever takes its result.
template <class T>
class Future {
 public:
  using promise_type = detail::Coroutine<T>;

  Future() noexcept = default;
  Future(Future&& other) noexcept = default;
  Future& operator=(Future&& other) noexcept {
    Future old(std::move(other));
    promise_.swap(old.promise_);
    return *this;
  }
  /// Never waits. A receive, an allocation or a wait is cancelled; anything else goes on.
  ~Future() {
    if (promise_) detail::Promise::drop(std::move(promise_));
  }

  /// Whether there is a result still to be taken. If not, wait(), get(), then() and co_await throw.
  bool valid() const noexcept { return promise_ != nullptr; }
  bool ready() const noexcept { return promise_ && (promise_->ready() || promise_->inherited()); }

  /// Returns whether the result has come. Throws Error if it would have to block in a callback.
  bool wait(Deadline deadline = Deadline::never()) { return promise()->wait(deadline); }

  /// Waits as wait() does, and takes the result or throws the operation's exception. At the
  /// deadline it gives Status::timeout; the operation goes on, and the future stays valid.
  Result<T> get(Deadline deadline = Deadline::never()) & {
    if (!wait(deadline)) return expiry(deadline);
    return std::exchange(promise_, nullptr)->take();
  }
  /// Nobody could ask a temporary again, so here the deadline cancels the operation.
  Result<T> get(Deadline deadline = Deadline::never()) && {
    if (wait(deadline)) return get();
    cancel();
    Result<T> result = get(Deadline::immediate());
    if (valid() || result.status() == Status::cancelled) {
      static_cast<Result<>&>(result) = expiry(deadline);
    }
    return result;
  }

  /// The operation ends with Status::cancelled and has no effect, or else, if it is too late for
  /// that, ends as it would have. The result says which. Never waits.
  void cancel() noexcept {
    if (promise_) promise_->cancel();
  }

  /// Calls `callback(Result<T>)` on the engine's thread, where it must not block. It may return
  /// nothing, a value, a Result or a Future, and the future that is returned here gives that. An
  /// exception, the callback's or this future's, goes straight to that future. Cancelling it
  /// cancels whatever it is waiting for; dropping it cancels nothing.
  template <class Callback>
  Future<detail::ValueOf<Callback, Result<T>>> then(Callback callback);

  /// Gives the Result.
  detail::Awaiter<T> operator co_await() {
    promise();
    return detail::Awaiter<T>(*this);
  }

 private:
  friend struct detail::FutureAccess;

  static Result<> expiry(Deadline deadline) noexcept {
    return deadline.is_immediate() ? Status::would_block : Status::timeout;
  }

  const std::shared_ptr<detail::PromiseOf<T>>& promise() {
    if (!promise_) throw Error("this future is empty: it was moved from, or its result was taken");
    if (promise_->inherited()) {
      detail::Promise::drop(std::exchange(promise_, std::make_shared<detail::PromiseOf<T>>()));
      promise_->fail(Status::closed);
    }
    return promise_;
  }

  std::shared_ptr<detail::PromiseOf<T>> promise_;
};

namespace detail {

/// The library's way into a Future.
struct FutureAccess {
  template <class T>
  static Future<T> wrap(std::shared_ptr<PromiseOf<T>> promise) noexcept {
    Future<T> future;
    future.promise_ = std::move(promise);
    return future;
  }
  template <class T>
  static const std::shared_ptr<PromiseOf<T>>& promise(Future<T>& future) {
    return future.promise();
  }
  /// Empties the future, without dropping its operation.
  template <class T>
  static void release(Future<T>& future) noexcept {
    future.promise_.reset();
  }
  /// Empties the future, and has `next(its promise)` called once that is complete.
  template <class T, class Next>
  static void chain(Future<T>& future, Promise& follower, Next next) {
    const auto from = future.promise();
    follower.follow(from);
    from->continue_with(make_job([from, call = std::move(next)]() mutable { call(from); }));
    future.promise_.reset();
  }
};

/// Completes `to` with what `call(*function)` returns or throws. The function is destroyed first,
/// but not before a future that it returns is ready: a coroutine still needs its captures.
template <class T, class Function, class Call>
void fulfil(const std::shared_ptr<PromiseOf<T>>& to, std::unique_ptr<Function> function,
            Call call) noexcept {
  using Returned = decltype(call(*function));
  try {
    if constexpr (std::is_void_v<Returned>) {
      call(*function);
    } else if constexpr (std::is_same_v<Returned, Future<T>>) {
      Future<T> inner = call(*function);
      FutureAccess::chain(inner, *to, [to, kept = std::move(function)](const auto& from) mutable {
        kept.reset();
        to->refer_to(from);
        to->complete();
      });
      return;
    } else {
      to->set(call(*function));
    }
  } catch (...) {
    to->set_exception(std::current_exception());
  }
  function.reset();
  to->complete();
}

template <class T>
class Awaiter {
 public:
  explicit Awaiter(Future<T>& future) noexcept : future_(future) {}

  bool await_ready() const { return FutureAccess::promise(future_)->may_go_on(); }
  template <class Caller>
  void await_suspend(std::coroutine_handle<Caller> caller) const {
    const auto awaited = FutureAccess::promise(future_);
    std::shared_ptr<Promise> own;
    if constexpr (requires { caller.promise().tailrace_promise; }) {
      own = caller.promise().tailrace_promise;
      own->follow(awaited);
    }
    // The coroutine may be running again, or gone, before this call returns.
    awaited->continue_with(make_job([caller, own, awaited] {
      const Promise::Resumption resumption(own.get());
      caller.resume();
    }));
  }
  Result<T> await_resume() const { return future_.get(); }

 private:
  Future<T>& future_;
};

template <class T>
class CoroutineBase {
 public:
  /// Destroys the frame first, so whoever takes the result finds its locals and arguments gone.
  struct Finish : std::suspend_always {
    template <class Own>
    void await_suspend(std::coroutine_handle<Own> own) const noexcept {
      const auto promise = std::move(own.promise().tailrace_promise);
      own.destroy();
      promise->complete();
    }
  };

  Future<T> get_return_object() const noexcept { return FutureAccess::wrap(tailrace_promise); }
  std::suspend_never initial_suspend() const noexcept { return {}; }
  Finish final_suspend() const noexcept { return {}; }
  void unhandled_exception() const noexcept {
    tailrace_promise->set_exception(std::current_exception());
  }

  std::shared_ptr<PromiseOf<T>> tailrace_promise = std::make_shared<PromiseOf<T>>();
};

template <class T>
class Coroutine : public CoroutineBase<T> {
 public:
  template <class Value = T>
  void return_value(Value&& value) const {
    this->tailrace_promise->set(std::forward<Value>(value));
  }
};

template <>
class Coroutine<void> : public CoroutineBase<void> {
 public:
  void return_void() const noexcept {}
};

}  // namespace detail

template <class T>
template <class Callback>
Future<detail::ValueOf<Callback, Result<T>>> Future<T>::then(Callback callback) {
  auto to = std::make_shared<detail::PromiseOf<detail::ValueOf<Callback, Result<T>>>>();
  auto kept = std::make_unique<Callback>(std::move(callback));
  detail::FutureAccess::chain(*this, *to, [to, own = std::move(kept)](const auto& from) mutable {
    detail::fulfil(to, std::move(own), [&](Callback& call) { return call(from->take()); });
  });
  return detail::FutureAccess::wrap(std::move(to));
}

}  // namespace tailrace
#pragma GCC visibility pop
