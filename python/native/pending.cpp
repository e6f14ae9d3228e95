#include "pending.hpp"

#include "bindings.hpp"
#include "channel/end.hpp"

namespace tailrace::python {

Pending::Pending(Future<> future, Lent lent)
    : Pending(std::move(future), [](Result<>&) { return py::none(); }, std::move(lent)) {}

py::object Pending::get(py::handle timeout) {
  const struct Ending {
    Pending& pending;
    ~Ending() { pending.drop(); }
  } ending{*this};
  if (!promise_ || promise_->inherited()) raise(Status::closed);
  const Deadline deadline = deadline_of(timeout);
  const auto come = [&](Deadline soon) -> Result<> {
    return promise_->wait(soon) ? Status::ok : Status::timeout;
  };
  if (!promise_->ready() && !wait(deadline, come)) {
    unlocked([&] { promise_->cancel(); });
    // It may have been too late to cancel.
    if (!promise_->ready() || promise_->outcome().status() == Status::cancelled) {
      raise(Status::timeout);
    }
  }
  return take_();
}

int Pending::descriptor() {
  if (!promise_ || promise_->inherited()) raise(Status::closed);
  if (!bell_) {
    bell_ = std::make_shared<os::Bell>();
    promise_->continue_with(detail::make_job([bell = bell_] { bell->ring(); }));
  }
  return bell_->descriptor().get();
}

void Pending::drop() noexcept {
  if (!promise_) return;
  promise_->cancel();
  take_ = nullptr;
  if (promise_->inherited()) detail::abandon(promise_);
  promise_.reset();
  lent_.clear();
}

void bind_pending(py::module_& module) {
  py::class_<Pending>(module, "Pending")
      .def("get", &Pending::get)
      .def("fileno", &Pending::descriptor)
      .def("ready", &Pending::ready)
      .def("drop", &Pending::drop);
}

}  // namespace tailrace::python
