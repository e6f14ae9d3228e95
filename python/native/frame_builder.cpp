#include <mutex>
#include <tailrace/frame_builder.hpp>

#include "bindings.hpp"
#include "channel/receive_end.hpp"
#include "ends.hpp"
#include "message.hpp"

namespace tailrace::python {
namespace {

/// A FrameBuilder that any thread may call, and close.
class SharedBuilder {
 public:
  SharedBuilder(Receiver receiver, FrameOptions options)
      : end_(detail::ChannelAccess::end(receiver).get()),
        builder_(std::move(receiver), std::move(options)) {}

  py::object receive(py::handle timeout) {
    Result<Message> frame = wait(deadline_of(timeout), [&](Deadline soon) -> Result<Message> {
      if (end_->inherited()) return Result<>(Status::closed);
      const std::unique_lock lock(mutex_, std::max(soon.time(), Clock::now()));
      if (!lock) return Result<>(Status::timeout);
      return builder_.receive(soon);
    });
    check(frame);
    return wrap(std::move(*frame));
  }

  py::list stats() {
    const FrameStats s = unlocked([&] {
      if (end_->inherited()) return FrameStats{};
      const std::lock_guard lock(mutex_);
      return builder_.stats();
    });
    return numbers({s.complete, s.incomplete, s.late_parts, s.unexpected_parts, s.repeats});
  }

  int descriptor() { return end_->descriptor(); }
  void close() {
    if (!end_->inherited()) unlocked([&] { end_->hang_up(); });
  }

 private:
  detail::ReceiveEnd* end_;  // The builder owns it.
  std::timed_mutex mutex_;
  FrameBuilder builder_;
};

}  // namespace

void bind_frame_builders(py::module_& module) {
  py::class_<SharedBuilder>(module, "FrameBuilder")
      .def(py::init([](py::handle receiver, const py::iterable& sources, double timeout,
                       std::size_t read_ahead) {
        FrameOptions options{vector_of<std::uint32_t>(sources), duration_of(timeout, "timeout"),
                             read_ahead};
        if (options.sources.empty()) throw py::value_error("a frame needs at least one source");
        return new SharedBuilder(surrender_receiver(receiver), std::move(options));
      }))
      .def("receive", &SharedBuilder::receive)
      .def("fileno", &SharedBuilder::descriptor)
      .def("close", &SharedBuilder::close)
      .def("stats", &SharedBuilder::stats);
}

}  // namespace tailrace::python
