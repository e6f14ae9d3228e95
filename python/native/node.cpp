#include "node.hpp"

#include <cstdlib>
#include <tailrace/async.hpp>
#include <tailrace/request.hpp>

#include "bindings.hpp"
#include "channel/end.hpp"
#include "channel/node_core.hpp"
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

NodeHolder open_node(const NodeOptions& options, detail::Holding holding) {
  NodeHolder node(unlocked([&] {
    return new Node(detail::ChannelAccess::wrap(
        std::make_shared<detail::NodeCore>(options, std::make_shared<detail::Engine>(), holding)));
  }));
  std::erase_if(open_nodes(), [](const auto& weak) { return weak.expired(); });
  open_nodes().push_back(detail::ChannelAccess::core(*node));
  return node;
}

/// Reading a file must not make the process a keeper of the domain's persistent buffers.
NodeHolder make_reading_node() {
  return open_node({.memory = std::size_t{1} << 46U, .pool = Memory::heap, .spin = {}},
                   detail::Holding::on_demand);
}

NodeHolder make_node(const py::dict& given) {
  const auto text = [&](const char* key) { return setting<std::string>(given, key); };
  const auto time = [&](const char* key) { return duration_of(setting<double>(given, key), key); };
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
  return open_node(options, detail::Holding::everything);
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
  module.def("reading_node", make_reading_node);
}

}  // namespace tailrace::python
