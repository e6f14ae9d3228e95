#include <optional>
#include <tailrace/reorg.hpp>

#include "bindings.hpp"
#include "group.hpp"
#include "node.hpp"
#include "pending.hpp"
#include "reorg/stock.hpp"
#include "views.hpp"

namespace tailrace::python {
namespace {

using detail::reorg::Checkout;

/// A reorg whose element is known only at run time.
class UntypedReorg : public AnyReorg {
 public:
  UntypedReorg(const Group& group, std::string_view name, const detail::reorg::Element& element,
               const Distribution* from, const Distribution* to, const ReorgOptions& options)
      : AnyReorg(group, name, element, from, to, options) {}
  using AnyReorg::check_out;
  using AnyReorg::hand_back;
};

/// It may be closed while another thread waits in it. Each call holds its own reference.
struct HeldReorg {
  std::shared_ptr<UntypedReorg> reorg;
  /// The receiving buffers that were got. Each is checked out for as long as it lives.
  std::vector<std::weak_ptr<Checkout>> received{};

  std::shared_ptr<UntypedReorg> use() const {
    if (!reorg) raise("ClosedError", "this reorg is closed");
    return reorg;
  }
};

/// Its arrays share the checkout, so that nobody else can be given memory which they may write.
struct HeldBuffer {
  std::shared_ptr<Checkout> checkout;
  Views views;
  std::uint32_t generation = detail::fork_generation;

  Checkout& use() const {
    if (generation != detail::fork_generation) {
      raise("Error", "this buffer belongs to the parent process");
    }
    if (!checkout) raise("Error", "this buffer has been handed back");
    return *checkout;
  }
};

/// From what Distribution._numbers() gives.
std::optional<Distribution> distribution_from(const py::object& given) {
  if (given.is_none()) return std::nullopt;
  const py::tuple parts = given;
  std::vector<Dimension> dimensions;
  for (const py::handle each : parts[0]) {
    const auto n = vector_of<std::uint64_t>(py::reinterpret_borrow<py::iterable>(each));
    if (n.at(2) > UINT32_MAX) throw py::value_error("a dimension has too many ranks");
    dimensions.push_back({n[0], static_cast<Split>(n[1]), static_cast<std::uint32_t>(n[2]), n.at(3),
                          n.at(4), n.at(5), Overlap{n.at(6), static_cast<Edge>(n.at(7))},
                          Overlap{n.at(8), static_cast<Edge>(n.at(9))}, n.at(10)});
  }
  return Distribution(std::move(dimensions),
                      {vector_of<std::size_t>(parts[1]), parts[2].cast<std::size_t>()});
}

HeldReorg make_reorg(const HeldGroup& group, const std::string& name, const py::dict& given) {
  const std::optional<Distribution> from = distribution_from(given["sending"]);
  const std::optional<Distribution> to = distribution_from(given["receiving"]);
  const auto element = setting<std::string>(given, "element");
  const auto buffers = setting<std::uint32_t>(given, "buffers");
  const ReorgOptions options{
      .sending = {.num_buffers = buffers, .ranks = vector_of<int>(given["sending_ranks"])},
      .receiving = {.num_buffers = buffers, .ranks = vector_of<int>(given["receiving_ranks"])},
      .static_only = setting<bool>(given, "static_only"),
      .address = setting<std::string>(given, "address"),
      .staging = setting<std::size_t>(given, "staging")};
  return {{new UntypedReorg(*group.use(), name,
                            {element, setting<std::size_t>(given, "size"),
                             setting<std::size_t>(given, "alignment")},
                            from ? &*from : nullptr, to ? &*to : nullptr, options),
           DeleteUnlocked()}};
}

HeldBuffer get_buffer(HeldReorg& self, bool sending, py::handle timeout) {
  const Side side = sending ? Side::sending : Side::receiving;
  const auto checkout = std::make_shared<Checkout>();
  check(wait_in(self, timeout, [&](UntypedReorg& reorg, Deadline soon) {
    return reorg.check_out(side, soon, *checkout);
  }));
  std::erase_if(self.received, [](const auto& weak) { return weak.expired(); });
  if (!sending) self.received.push_back(checkout);
  return {checkout,
          Views({checkout->data(), checkout->share().bytes()}, checkout->slot().memory, checkout)};
}

void put_buffer(const HeldReorg& self, HeldBuffer& buffer) {
  const std::shared_ptr<UntypedReorg> reorg = self.use();
  buffer.use();
  buffer.views.check_all_tracked();
  buffer.views.freeze();
  // Out of reach of other threads meanwhile.
  std::shared_ptr<Checkout> checkout = std::move(buffer.checkout);
  try {
    check(unlocked([&] { return reorg->hand_back(*checkout); }));
  } catch (...) {
    buffer.checkout = std::move(checkout);
    buffer.views.thaw();
    throw;
  }
  buffer.views.seal();
}

/// For each dimension: its extent, its stride in elements, and the whole array's extent.
py::list layout_of(const HeldBuffer& buffer) {
  const Share& share = buffer.use().share();
  py::list layout;
  for (std::size_t d = 0; d < share.dimensions(); ++d) {
    layout.append(numbers({share.extent(d), share.stride(d), share.global_extent(d)}));
  }
  return layout;
}

void fill_indices(const HeldBuffer& buffer, std::size_t dimension, py::handle out) {
  const Bytes bytes(out, PyBUF_WRITABLE);
  const Share& share = buffer.use().share();
  auto* const indices = reinterpret_cast<std::int64_t*>(bytes.span().data());
  for (std::size_t local = 0; local < bytes.span().size() / sizeof *indices; ++local) {
    const std::optional<std::uint64_t> global = share.global(dimension, local);
    indices[local] = global ? static_cast<std::int64_t>(*global) : -1;
  }
}

}  // namespace

void bind_reorgs(py::module_& module) {
  module.def("begin_reorgs", [](Node& node, bool connecting, py::handle timeout) {
    const Deadline deadline = deadline_of(timeout);
    return Pending(unlocked([&] {
      return connecting ? async_connect_reorgs(node, deadline)
                        : async_disconnect_reorgs(node, deadline);
    }));
  });

  py::class_<HeldBuffer>(module, "ReorgBuffer")
      .def("memory",
           [](const HeldBuffer& self) {
             self.use();
             return self.views.root();
           })
      .def("layout", layout_of)
      .def("fill_indices", fill_indices)
      .def("resize",
           [](const HeldBuffer& self, const py::iterable& shape) {
             const auto extents = vector_of<std::uint64_t>(shape);
             self.use().resize(extents);
           })
      .def("let_go", [](HeldBuffer& self) {
        if (!std::exchange(self.checkout, nullptr)) return;
        const Views gone = std::move(self.views);
      });

  py::class_<HeldReorg>(module, "Reorg")
      .def(py::init(&make_reorg))
      .def("begin",
           [](const HeldReorg& self, bool connecting, py::handle timeout) {
             const Deadline deadline = deadline_of(timeout);
             return Pending(unlocked([&, reorg = self.use()] {
               return connecting ? reorg->async_connect(deadline)
                                 : reorg->async_disconnect(deadline);
             }));
           })
      .def("get", get_buffer)
      .def("put", put_buffer)
      .def("held",
           [](const HeldReorg& self) {
             return std::count_if(self.received.begin(), self.received.end(),
                                  [](const auto& weak) { return !weak.expired(); });
           })
      .def("close", [](HeldReorg& self) { std::exchange(self.reorg, nullptr); });
}

}  // namespace tailrace::python
