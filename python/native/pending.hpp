#pragma once

// An operation that goes on in the background, so that a wait for it can be interrupted without
// giving it up, and an event loop can wait for it.

#include <functional>
#include <list>
#include <tailrace/future.hpp>

#include "calls.hpp"
#include "os/events.hpp"

namespace tailrace::python {

/// One thread at a time.
class Pending {
 public:
  /// The memory that the operation has been lent.
  using Lent = std::list<Bytes>;

  /// `convert` makes a Python object of the successful Result.
  template <class T, class Convert>
  Pending(Future<T> given, Convert convert, Lent lent = {}) : lent_(std::move(lent)) {
    const auto future = std::make_shared<Future<T>>(std::move(given));
    promise_ = detail::FutureAccess::promise(*future);
    take_ = [future, convert]() -> py::object {
      Result<T> result = future->get(Deadline::immediate());
      check(result);
      return convert(result);
    };
  }
  explicit Pending(Future<> future, Lent lent = {});
  Pending(Pending&& other) noexcept = default;
  ~Pending() { drop(); }

  /// The result. However it ends, the operation is over or given up, and has let go of its memory.
  py::object get(py::handle timeout);
  /// Returns whether the result has come. If not, the operation goes on.
  bool wait_for(py::handle timeout);
  /// Returns whether it has been ended with no effect. If not, it goes on, or has its result.
  bool withdraw();
  /// For a transfer: once it is too late to withdraw, get() gives it a while to finish.
  Pending&& allow_overtime() && {
    overtime_ = true;
    return std::move(*this);
  }
  /// Readable once the result has come. It lasts as long as this does.
  int descriptor();
  bool ready() const noexcept { return !promise_ || promise_->ready(); }
  void drop() noexcept;

 private:
  bool wait_until(Deadline deadline);

  Lent lent_;
  std::shared_ptr<detail::Promise> promise_;
  std::function<py::object()> take_;  ///< It owns the future.
  std::shared_ptr<os::Bell> bell_;
  bool overtime_ = false;
};

}  // namespace tailrace::python
