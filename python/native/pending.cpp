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
  if (wait_for(timeout)) return take_();
  if (withdraw()) raise(Status::timeout);
  if (overtime_ && !wait_until(std::chrono::seconds(10))) {
    raise("TimeoutError",
          "the transfer had begun, and was not over ten seconds after the timeout: the message "
          "may or may not have been delivered");
  }
  if (!promise_->ready()) raise(Status::timeout);
  return take_();
}

bool Pending::wait_for(py::handle timeout) { return wait_until(deadline_of(timeout)); }

bool Pending::wait_until(Deadline deadline) {
  if (!promise_ || promise_->inherited()) raise(Status::closed);
  const auto come = [&](Deadline soon) -> Result<> {
    return promise_->wait(soon) ? Status::ok : Status::timeout;
  };
  return promise_->ready() || static_cast<bool>(wait(deadline, come));
}

bool Pending::withdraw() {
  if (!promise_ || promise_->inherited()) raise(Status::closed);
  if (!promise_->ready()) unlocked([&] { promise_->cancel(); });
  return promise_->ready() && promise_->outcome().status() == Status::cancelled;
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
      .def("wait", &Pending::wait_for)
      .def("withdraw", &Pending::withdraw)
      .def("fileno", &Pending::descriptor)
      .def("ready", &Pending::ready)
      .def("drop", &Pending::drop);
}

}  // namespace tailrace::python
