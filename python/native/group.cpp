// Groups. Arrays arrive as flat bytes, and counts in bytes. Collectives and transfers run in the
// background, since a blocking one that came back for a signal would have failed for good.

#include "group.hpp"

#include "bindings.hpp"
#include "message.hpp"
#include "node.hpp"
#include "pending.hpp"

namespace tailrace::python {
namespace {

/// None for a handle that holds no group.
py::object hold(Group group) {
  if (group.size() == 0) return py::none();
  return py::cast(HeldGroup{{new Group(std::move(group)), DeleteUnlocked()}});
}

py::object hold(Result<Group> group) {
  check(group);
  return hold(std::move(*group));
}

py::tuple describe(const Envelope& envelope) {
  return py::make_tuple(envelope.rank, envelope.tag, envelope.size);
}

SendMode mode_of(bool synchronous) {
  return synchronous ? SendMode::synchronous : SendMode::standard;
}

Pending begin_send(const HeldGroup& self, int to, int tag, py::handle data, bool synchronous) {
  const std::shared_ptr<Group> group = self.use();
  Pending::Lent lent;
  const std::span<const std::byte> bytes = lent.emplace_back(data).span();
  return Pending(unlocked([&] { return group->async_send(to, tag, bytes, mode_of(synchronous)); }),
                 std::move(lent))
      .allow_overtime();
}

/// The first `skipped` bytes of the payload stay behind.
Pending begin_lend(const HeldGroup& self, int to, int tag, py::handle message, std::size_t skipped,
                   bool synchronous) {
  const std::shared_ptr<Group> group = self.use();
  only_part(held(message).message);
  Departure departure(message);
  Message taken = std::move(departure.message);
  Buffer& payload = taken[0].payload;
  if (skipped != 0) payload.split(skipped);
  return Pending(unlocked([&] {
           return group->async_send(to, tag, std::move(payload), mode_of(synchronous));
         }))
      .allow_overtime();
}

Pending begin_receive(const HeldGroup& self, int from, int tag) {
  return {unlocked([&, group = self.use()] { return group->async_receive(from, tag); }),
          [](Result<Delivery>& got) {
            return py::make_tuple(got->rank, got->tag, wrap(std::move(got->payload)));
          }};
}

Pending begin_receive_into(const HeldGroup& self, int from, int tag, py::handle out) {
  const std::shared_ptr<Group> group = self.use();
  Pending::Lent lent;
  const std::span<std::byte> bytes = lent.emplace_back(out, PyBUF_WRITABLE).span();
  return Pending(
             unlocked([&] { return group->async_receive(from, tag, bytes); }),
             [](Result<Envelope>& got) { return describe(*got); }, std::move(lent))
      .allow_overtime();
}

template <class T>
Future<> begin_reduction(Group& group, int root, std::span<std::byte> in, std::span<std::byte> out,
                         Op op) {
  const std::span mine(reinterpret_cast<const T*>(in.data()), in.size() / sizeof(T));
  const std::span result(reinterpret_cast<T*>(out.data()), out.size() / sizeof(T));
  return root < 0 ? group.async_all_reduce(mine, result, op)
                  : group.async_reduce(root, mine, result, op);
}

/// With a negative root, every rank gets the result.
Pending begin_reduce(const HeldGroup& self, int root, py::handle data, py::handle out,
                     std::size_t scalar, int op) {
  // In the order of _SCALARS in _group.py.
  static constexpr std::array by_scalar{
      begin_reduction<std::int8_t>,   begin_reduction<std::int16_t>,
      begin_reduction<std::int32_t>,  begin_reduction<std::int64_t>,
      begin_reduction<std::uint8_t>,  begin_reduction<std::uint16_t>,
      begin_reduction<std::uint32_t>, begin_reduction<std::uint64_t>,
      begin_reduction<float>,         begin_reduction<double>,
      begin_reduction<bool>};
  const std::shared_ptr<Group> group = self.use();
  Pending::Lent lent;
  const std::span<std::byte> mine = lent.emplace_back(data).span();
  const std::span<std::byte> result = lent.emplace_back(out, PyBUF_WRITABLE).span();
  return Pending(unlocked([&] {
                   return by_scalar.at(scalar)(*group, root, mine, result, static_cast<Op>(op));
                 }),
                 std::move(lent));
}

Pending begin_collective(const HeldGroup& self, const std::string& kind, int root, py::handle data,
                         py::handle data_counts, py::handle out, py::handle out_counts) {
  const std::shared_ptr<Group> group = self.use();
  Pending::Lent lent;
  const auto counts = [&](py::handle array) {
    const std::span<std::byte> bytes = lent.emplace_back(array).span();
    return std::span(reinterpret_cast<const std::size_t*>(bytes.data()),
                     bytes.size() / sizeof(std::size_t));
  };
  const std::span counts_in = counts(data_counts);
  const std::span counts_out = counts(out_counts);
  const ValuesIn from(lent.emplace_back(data).span(), counts_in);
  // A broadcast only reads the root's memory.
  const bool written = kind != "broadcast" || group->rank() != root;
  const ValuesOut to(lent.emplace_back(out, written ? PyBUF_WRITABLE : PyBUF_SIMPLE).span(),
                     counts_out);
  return Pending(unlocked([&] {
                   if (kind == "barrier") return group->async_barrier();
                   if (kind == "broadcast") return group->async_broadcast(root, to);
                   if (kind == "scatter") return group->async_scatter(root, from, to);
                   if (kind == "gather") return group->async_gather(root, from, to);
                   if (kind == "all_gather") return group->async_all_gather(from, to);
                   return group->async_all_to_all(from, to);
                 }),
                 std::move(lent));
}

}  // namespace

void bind_groups(py::module_& module) {
  module.def("world",
             [](Node& node) { return hold(unlocked([&] { return Group::world(node); })); });
  module.def("group_of_threads", [](Node& node, int size) {
    py::list ranks;
    for (Group& rank : Group::of_threads(node, size)) ranks.append(hold(std::move(rank)));
    return ranks;
  });

  using Self = const HeldGroup&;
  py::class_<HeldGroup>(module, "Group")
      .def("place",
           [](Self self) { return py::make_tuple(self.use()->rank(), self.use()->size()); })
      .def("host_of", [](Self self, int rank) { return self.use()->host_of(rank); })
      .def("lost",
           [](Self self) {
             const std::vector<int> ranks = self.use()->lost();
             return numbers({ranks.begin(), ranks.end()});
           })
      .def("split",
           [](Self self, int colour, int key, py::handle timeout) {
             const Deadline deadline = deadline_of(timeout);
             return hold(
                 unlocked([&, group = self.use()] { return group->split(colour, key, deadline); }));
           })
      .def("shrink",
           [](Self self, py::handle timeout) {
             const Deadline deadline = deadline_of(timeout);
             return hold(unlocked([&, group = self.use()] { return group->shrink(deadline); }));
           })
      .def("subgroup",
           [](Self self, const py::iterable& ranks) {
             return hold(self.use()->subgroup(vector_of<int>(ranks)));
           })
      .def("begin_send", begin_send)
      .def("begin_lend", begin_lend)
      .def("begin_receive", begin_receive)
      .def("begin_receive_into", begin_receive_into)
      .def("probe",
           [](Self self, int from, int tag, py::handle timeout) {
             return describe(*wait_in(self, timeout, [&](Group& group, Deadline soon) {
               return group.probe(from, tag, soon);
             }));
           })
      .def("begin_probe",
           [](Self self, int from, int tag) {
             return Pending(self.use()->async_probe(from, tag),
                            [](Result<Envelope>& got) { return describe(*got); });
           })
      .def("begin_reduce", begin_reduce)
      .def("begin_collective", begin_collective)
      .def("close", [](HeldGroup& self) { std::exchange(self.group, nullptr); });
}

}  // namespace tailrace::python
