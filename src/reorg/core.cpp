// Creating and destroying a reorg. The rest is in core_connections.cpp and core_buffers.cpp.

#include "reorg/core.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "channel/node_core.hpp"
#include "group/port.hpp"
#include "os/text.hpp"

namespace tailrace::detail::reorg {
namespace {

const SideOptions& options_of(const ReorgOptions& options, Side side) noexcept {
  return side == Side::sending ? options.sending : options.receiving;
}

void check_options(const ReorgOptions& options, bool pipeline) {
  for (const Side side : both_sides) {
    const SideOptions& own = options_of(options, side);
    if (own.num_buffers == 0 || own.num_buffers > buffer_limit) {
      throw Error(fmt::format("`num_buffers` is 1 to {}, not {}", buffer_limit, own.num_buffers));
    }
    if (pipeline && !own.ranks.empty()) {
      throw Error("`ranks` is only for a reorg that is given both distributions");
    }
  }
  const std::string& address = options.address;
  const std::size_t scheme = address.rfind("://");
  if (!address.empty() && !pipeline) throw Error("`address` is only for one side of a pipeline");
  if (!address.empty() &&
      (scheme == std::string::npos || address.find('/', scheme + 3) != std::string::npos ||
       address.starts_with("local:") || address.starts_with("inproc:"))) {
    throw Error(fmt::format("{} is not an address for it: write tcp://HOST:PORT, with no name",
                            text::quoted(address)));
  }
  if (options.staging < 4096) throw Error("`staging` is at least 4096 bytes");
}

std::vector<int> members_of(std::vector<int> ranks, int size) {
  if (ranks.empty()) {
    ranks.resize(size);
    std::iota(ranks.begin(), ranks.end(), 0);
  }
  std::vector<bool> seen(size);
  for (const int rank : ranks) {
    if (rank < 0 || rank >= size) {
      throw Error(fmt::format("`ranks` has {}, but the group has {} ranks", rank, size));
    }
    if (seen[rank]) throw Error(fmt::format("`ranks` has {} twice", rank));
    seen[rank] = true;
  }
  return ranks;
}

std::string shape_of(const Distribution& distribution) {
  Shape shape{};
  std::size_t count = 0;
  for (const Dimension& dimension : distribution.dimensions()) shape[count++] = dimension.extent;
  return describe(shape, count);
}

}  // namespace

std::shared_ptr<Core> Core::create(const Group& group, std::string_view name,
                                   const Element& element, BySide<const Distribution*> given,
                                   const ReorgOptions& options) {
  auto core = std::make_shared<Core>();
  try {
    if (!text::is_plain_name(name, 64)) {
      throw Error("a name has up to 64 letters, digits, '_', '-' and '.', with no '.' first");
    }
    core->charter_.name = name;
    core->describe(group, element, given, options);
    core->open_port(group);
    core->join_stocks(element, options);
  } catch (const Error& error) {
    if (core->port_) core->port_->close();
    throw Error(fmt::format("cannot create reorg {}: {}", text::quoted(name), error.what()));
  }
  return core;
}

void Core::describe(const Group& group, const Element& element, BySide<const Distribution*> given,
                    const ReorgOptions& options) {
  if (group.size() == 0) throw Error("its handle holds no group");
  if (std::size_t(group.size()) > rank_limit) throw Error("a side has at most 2^20 ranks");
  charter_.pipeline = given[Side::sending] == nullptr || given[Side::receiving] == nullptr;
  check_options(options, charter_.pipeline);
  if (!charter_.pipeline && shape_of(*given[Side::sending]) != shape_of(*given[Side::receiving])) {
    throw Error(fmt::format("its sending side has {} elements, but its receiving side has {}",
                            shape_of(*given[Side::sending]), shape_of(*given[Side::receiving])));
  }
  charter_.self = group.rank();
  charter_.address = options.address;
  charter_.staging = options.staging / 64 * 64;
  Terms& terms = charter_.terms;
  terms = {std::string(element.name), element.size, options.static_only, {}};
  for (const Side side : both_sides) {
    if (given[side] == nullptr) continue;
    std::vector<int>& members = charter_.members[side];
    members = members_of(options_of(options, side).ranks, group.size());
    terms.spreads[side].emplace(*given[side], members.size(), element.size);
    const auto own = std::find(members.begin(), members.end(), group.rank());
    if (own != members.end()) {
      charter_.ranks[side] = own - members.begin();
      halves_[side].share = terms.spreads[side]->share(*charter_.ranks[side]);
    }
    if (charter_.pipeline) {
      charter_.self = pipeline_member(side, group.rank());
      for (int& member : members) member = pipeline_member(side, member);
      halves_[side].crosses_hosts = !options.address.empty();
      continue;
    }
    for (const int member : members) {
      terms.roster = (terms.roster + member + 1) * 0x9e3779b97f4a7c15U;
      halves_[opposite(side)].crosses_hosts |= group.host_of(member) != group.host_of(group.rank());
    }
  }
}

// A pipeline sends nothing through its port, but has one to keep its name and to find its node.
void Core::open_port(const Group& group) {
  Port::Handlers handlers{.message = [](int, const Message&) {}};
  if (!charter_.pipeline) {
    // destroy() closes the port, so no handler outlives this.
    handlers = {.message = [this](int from, Message note) { hear(from, std::move(note)); },
                .ended = [this](int rank, bool, const Result<>& why) { lost(rank, why.reason()); },
                .unsent = [this](int, const Message&,
                                 const Result<>& why) { complain(why.status(), why.reason()); },
                .drops_late = true};
  }
  const std::string_view kind = charter_.pipeline ? to_string(side_of_member(charter_.self)) : "of";
  port_ = Port::open(group, fmt::format("reorg {} {}", kind, charter_.name), std::move(handlers));
  node_ = port_->node();
  hub_ = Hub::of(*node_);
  ready_.store(true, std::memory_order_release);  // [ready]
}

void Core::join_stocks(const Element& element, const ReorgOptions& options) {
  for (const Side side : both_sides) {
    if (!charter_.ranks[side]) continue;
    const SideOptions& wanted = options_of(options, side);
    Half& own = halves_[side];
    own.limit = wanted.num_buffers;
    own.own_stock = wanted.buffers == nullptr;
    own.stock = own.own_stock ? std::make_shared<Stock>(node_) : wanted.buffers->stock_;
    if (!own.stock) throw Error("its buffer set has been moved from");
    if (own.stock->node() != node_) throw Error("its buffer set is another node's");
  }
  if (options.sending.buffers != nullptr && halves_[Side::sending].stock &&
      halves_[Side::sending].stock == halves_[Side::receiving].stock) {
    throw Error(
        "its two sides cannot share a buffer set: it is ambiguous whether a free buffer is to be "
        "filled or to receive, and either side could starve the other");
  }
  const Hub::Lock lock(hub_->mutex);
  if (hub_->closed()) throw Error("its node has been closed");
  for (const Side side : both_sides) {
    const Half& own = halves_[side];
    if (!own.stock) continue;
    const std::size_t rows = charter_.terms.spreads[side]->distribution().layout().alignment;
    const std::size_t alignment = std::max({std::size_t{64}, rows, element.alignment});
    own.stock->join({this, charter_.name, side, {own.share.bytes(), alignment, own.limit}});
  }
  hub_->cores.push_back(shared_from_this());
}

void Core::destroy(std::string_view what) noexcept {
  const auto self = shared_from_this();
  std::unique_lock setup(hub_->setup);
  reset(what);
  const std::shared_ptr<Port> port = std::move(port_);
  Hub::Lock lock(hub_->mutex);
  stage_ = Stage::destroyed;
  std::erase(hub_->cores, self);
  for (const Half& own : halves_.both) {
    if (own.stock) own.stock->leave(*this);
  }
  hub_->changed();
  lock.unlock();
  setup.unlock();
  if (port) port->close();
}

const Core::Half& Core::half(Side side) const {
  if (!halves_[side].stock) {
    throw Error(fmt::format("this rank is not on the {} side of reorg {}", to_string(side),
                            text::quoted(charter_.name)));
  }
  return halves_[side];
}

const Share& Core::share(Side side) const { return half(side).share; }

ReorgStats Core::stats() const {
  const Hub::Lock lock(hub_->mutex);
  return stats_;
}

}  // namespace tailrace::detail::reorg
