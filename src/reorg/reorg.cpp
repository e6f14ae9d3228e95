// The public handles.

#include <fmt/core.h>

#include <tailrace/reorg.hpp>

#include "channel/end.hpp"
#include "channel/node_core.hpp"
#include "reorg/core.hpp"
#include "reorg/transition.hpp"

namespace tailrace {
namespace {

using detail::reorg::Core;
using detail::reorg::Hub;
using detail::reorg::Stock;
using detail::reorg::Transition;
using Way = Transition::Way;

std::shared_ptr<Hub> hub_of(Node& node) { return Hub::of(*detail::ChannelAccess::core(node)); }

Stock& usable(const std::shared_ptr<Stock>& stock) {
  if (!stock) throw Error("this buffer set has been moved from");
  if (stock->node()->inherited()) throw Error("this buffer set belongs to the parent process");
  return *stock;
}

}  // namespace

namespace detail::reorg {

Checkout& Checkout::operator=(Checkout&& other) noexcept {
  Checkout old(std::move(other));
  slot_.swap(old.slot_);
  std::swap(data_, old.data_);
  share_ = old.share_;
  return *this;
}

Checkout::~Checkout() {
  if (slot_) Core::drop(*this);
}

void Checkout::resize(std::span<const std::uint64_t> extents) { Core::resize(*this, extents); }

}  // namespace detail::reorg

BufferSet::BufferSet(Node& node)
    : stock_(std::make_shared<Stock>(detail::ChannelAccess::core(node))) {}

BufferSet& BufferSet::operator=(BufferSet&& other) noexcept {
  BufferSet old(std::move(other));
  stock_.swap(old.stock_);
  return *this;
}

BufferSet::~BufferSet() {
  if (stock_ && stock_->node()->inherited()) detail::abandon(stock_);
}

std::size_t BufferSet::size() const {
  const Stock& stock = usable(stock_);
  const Hub::Lock lock(stock.hub().mutex);
  return stock.size().total();
}

void BufferSet::bind(Region& region) {
  Stock& stock = usable(stock_);
  const std::lock_guard setup(stock.hub().setup);
  const Hub::Lock lock(stock.hub().mutex);
  try {
    stock.bind(region);
  } catch (const Error& error) {
    throw Error(fmt::format("cannot bind a buffer set: {}", error.what()));
  }
}

AnyReorg::AnyReorg(const Group& group, std::string_view name, const detail::reorg::Element& element,
                   const Distribution* from, const Distribution* to, const ReorgOptions& options)
    : core_(Core::create(group, name, element, {{from, to}}, options)) {}

AnyReorg& AnyReorg::operator=(AnyReorg&& other) noexcept {
  AnyReorg old(std::move(other));
  core_.swap(old.core_);
  return *this;
}

AnyReorg::~AnyReorg() {
  if (core_ && core_->inherited()) detail::abandon(core_);
  if (core_) core_->destroy("destroyed the reorg without disconnecting");
}

const std::shared_ptr<Core>& AnyReorg::core() const {
  if (!core_) throw Error("this reorg has been moved from");
  if (core_->inherited()) throw Error("this reorg belongs to the parent process");
  return core_;
}

const Share& AnyReorg::share(Side side) const { return core()->share(side); }

ReorgMemory AnyReorg::memory() const { return core()->memory(); }

ReorgStats AnyReorg::stats() const { return core()->stats(); }

Result<> AnyReorg::connect(Deadline deadline) {
  return Transition::run(core()->hub(), core_, Way::connect, deadline);
}

Result<> AnyReorg::disconnect(Deadline deadline) {
  return Transition::run(core()->hub(), core_, Way::disconnect, deadline);
}

Future<> AnyReorg::async_connect(Deadline deadline) {
  return Transition::begin(core()->hub(), core_, Way::connect, deadline);
}

Future<> AnyReorg::async_disconnect(Deadline deadline) {
  return Transition::begin(core()->hub(), core_, Way::disconnect, deadline);
}

Result<> AnyReorg::check_out(Side side, Deadline deadline, Checkout& checkout) {
  if (!core_ || core_->inherited()) return Status::closed;
  return core_->get(side, deadline, checkout);
}

Result<> AnyReorg::hand_back(Checkout& checkout) {
  if (!core_ || core_->inherited()) return Status::closed;
  return core_->put(checkout);
}

void AnyReorg::take_over(Checkout& checkout) { core()->reuse(checkout); }

Result<> connect_reorgs(Node& node, Deadline deadline) {
  return Transition::run(hub_of(node), nullptr, Way::connect, deadline);
}

Result<> disconnect_reorgs(Node& node, Deadline deadline) {
  return Transition::run(hub_of(node), nullptr, Way::disconnect, deadline);
}

Future<> async_connect_reorgs(Node& node, Deadline deadline) {
  return Transition::begin(hub_of(node), nullptr, Way::connect, deadline);
}

Future<> async_disconnect_reorgs(Node& node, Deadline deadline) {
  return Transition::begin(hub_of(node), nullptr, Way::disconnect, deadline);
}

}  // namespace tailrace
