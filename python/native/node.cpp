#include "node.hpp"

#include <cstdlib>
#include <mutex>
#include <tailrace/async.hpp>
#include <tailrace/frame_builder.hpp>
#include <tailrace/request.hpp>

#include "bindings.hpp"
#include "channel/node_core.hpp"
#include "channel/receive_end.hpp"
#include "ends.hpp"
#include "message.hpp"
#include "pending.hpp"

namespace tailrace::python {
namespace {

/// Python does not promise to destroy every object, and a node that is never closed is a crash to
/// its peers. Never destroyed, like all that a daemon thread may reach.
std::vector<std::weak_ptr<detail::NodeCore>>& open_nodes() {
  static auto* const all = new std::vector<std::weak_ptr<detail::NodeCore>>;
  return *all;
}

void close_open_nodes(int status, void* /*unused*/) {
  for (const auto& weak : open_nodes()) {
    auto core = weak.lock();
    if (core && !core->inherited()) core->close(status == 0);
  }
}

void abort_node(Node& node) noexcept {
  try {
    detail::ChannelAccess::core(node)->close(false);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): it is the parent process's to close
  }
}

NodeHolder make_node(const py::dict& given) {
  const auto text = [&](const char* key) { return setting<std::string>(given, key); };
  const auto time = [&](const char* key) { return duration_of(setting<double>(given, key)); };
  const NodeOptions options{.domain = text("domain"),
                            .name = text("name"),
                            .memory = setting<std::size_t>(given, "memory"),
                            .pool = static_cast<Memory>(setting<int>(given, "pool")),
                            .spin = time("spin"),
                            .directory = text("directory"),
                            .network = {.key_file = text("key_file"),
                                        .encrypt = setting<bool>(given, "encrypt"),
                                        .heartbeat = time("heartbeat"),
                                        .give_up_after = time("give_up_after"),
                                        .linger = time("linger")}};
  NodeHolder node(unlocked([&] { return new Node(options); }));
  std::erase_if(open_nodes(), [](const auto& weak) { return weak.expired(); });
  open_nodes().push_back(detail::ChannelAccess::core(*node));
  return node;
}

SenderOptions sender_options(const py::dict& given) {
  return {setting<std::size_t>(given, "window"),
          {static_cast<Encoding>(setting<int>(given, "codec")), setting<int>(given, "level")}};
}

void open_sender(Node& node, py::handle object, const std::string& pattern,
                 const std::string& address, const py::dict& given) {
  const SenderOptions options = sender_options(given);
  const auto receivers = setting<std::uint32_t>(given, "receivers");
  adopt(object, unlocked([&] {
          if (pattern == "push") return node.push(address, options);
          if (pattern == "publish") return node.publish(address, options);
          return node.push_by_frame(address, receivers, options);
        }));
}

void open_receiver(Node& node, py::handle object, const std::string& pattern,
                   const std::string& address, const py::dict& given) {
  const auto number = [&](const char* key) { return setting<std::uint32_t>(given, key); };
  const ReceiverOptions options{
      .senders = number("senders"),
      .overflow = static_cast<Overflow>(number("overflow")),
      .filter = {vector_of<std::uint32_t>(given["sources"]),
                 vector_of<std::uint16_t>(given["kinds"]), number("flags"), number("without_flags"),
                 setting<std::uint64_t>(given, "every")}};
  const std::uint32_t index = number("index");
  const std::uint32_t receivers = number("receivers");
  adopt(object, unlocked([&] {
          if (pattern == "pull") return node.pull(address, options);
          if (pattern == "subscribe") return node.subscribe(address, options);
          return node.pull_by_frame(address, index, receivers, options);
        }));
}

py::object allocate(Node& node, std::size_t size, py::handle timeout) {
  const Deadline deadline = deadline_of(timeout);
  Result<Buffer> buffer = node.try_allocate(size);
  if (buffer.status() == Status::would_block) {
    buffer = wait(deadline, [&](Deadline soon) { return node.allocate(size, soon); });
  }
  check(buffer);
  return wrap(std::move(*buffer));
}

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

void CloseNode::operator()(Node* node) const noexcept {
  if (!exiting) DeleteUnlocked()(node);
}

void bind_nodes(py::module_& module) {
  // Registered at the last moment, so that it runs before any library has been cleaned up.
  Py_AtExit([] { ::on_exit(close_open_nodes, nullptr); });
  module.def("note_exit", [] { exiting = true; });

  py::class_<Node, NodeHolder>(module, "Node")
      .def(py::init(&make_node))
      .def("allocate", allocate)
      .def("begin_allocate",
           [](Node& node, std::size_t size) {
             return Pending(async_allocate(node, size),
                            [](Result<Buffer>& got) { return wrap(std::move(*got)); });
           })
      .def("count_copy",
           [](Node& node, std::size_t size) {
             if (size > inline_limit) detail::ChannelAccess::core(node)->count_copy(size);
           })
      .def("open_sender", open_sender)
      .def("open_receiver", open_receiver)
      .def("open_pair",
           [](Node& node, py::handle sender, py::handle receiver, const std::string& address,
              const py::dict& given) {
             const SenderOptions options = sender_options(given);
             Pair pair = unlocked([&] { return open_pair(node, address, options); });
             adopt(sender, std::move(pair.out));
             adopt(receiver, std::move(pair.in));
           })
      .def("close",
           [](Node& node, bool in_order) {
             unlocked([&] { in_order ? node.close() : abort_node(node); });
           })
      .def("stats", [](Node& node) {
        const NodeStats s = node.stats();
        return numbers({s.bytes_allocated, s.bytes_lent, s.bytes_borrowed, s.bytes_copied});
      });

  py::class_<SharedBuilder>(module, "FrameBuilder")
      .def(py::init([](py::handle receiver, const py::iterable& sources, double timeout,
                       std::size_t read_ahead) {
        FrameOptions options{vector_of<std::uint32_t>(sources), duration_of(timeout), read_ahead};
        if (options.sources.empty()) throw py::value_error("a frame needs at least one source");
        return new SharedBuilder(surrender_receiver(receiver), std::move(options));
      }))
      .def("receive", &SharedBuilder::receive)
      .def("fileno", &SharedBuilder::descriptor)
      .def("close", &SharedBuilder::close)
      .def("stats", &SharedBuilder::stats);
}

}  // namespace tailrace::python
