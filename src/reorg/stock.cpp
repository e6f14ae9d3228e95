#include "reorg/stock.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <limits>
#include <tailrace/region.hpp>

#include "channel/node_core.hpp"
#include "link/local/ledger.hpp"
#include "os/text.hpp"
#include "reorg/hub.hpp"

namespace tailrace::detail::reorg {
namespace {

constexpr std::size_t pool_alignment = 64;

std::shared_ptr<Slot> slot_in(Buffer memory, const Stock::Size& size) {
  std::byte* const start = memory.bytes().data();
  const std::size_t lead = -reinterpret_cast<std::uintptr_t>(start) % size.alignment;
  Buffer aligned = memory.slice(lead, memory.size() - lead);
  return std::make_shared<Slot>(Slot{std::move(aligned), start + lead});
}

}  // namespace

std::size_t Stock::Size::room() const noexcept {
  // A smaller buffer would not be in the pool.
  const std::size_t used = std::max(bytes, inline_limit + 1);
  return (used + pool_alignment - 1) / pool_alignment * pool_alignment + alignment - pool_alignment;
}

std::size_t Stock::Size::total() const noexcept {
  std::size_t all = 0;
  return __builtin_mul_overflow(room(), count, &all) ? std::numeric_limits<std::size_t>::max()
                                                     : all;
}

Stock::Stock(std::shared_ptr<NodeCore> node) : node_(std::move(node)), hub_(Hub::of(*node_)) {}

const Stock::User& Stock::user(const Core& core) const noexcept {
  return *std::find_if(users_.begin(), users_.end(), [&](auto& one) { return one.core == &core; });
}

void Stock::leave(const Core& core) noexcept {
  std::erase_if(users_, [&](const User& one) { return one.core == &core; });
}

void Stock::check_connect(const Core& core) const {
  const User& own = user(core);
  if (bound_ && lacks_memory(core)) {
    throw Error(fmt::format(
        "reorg {} wants {} buffers of {} bytes, but its set was bound to memory for {} of {}: "
        "create it before binding",
        text::quoted(own.name), own.wants.count, own.wants.bytes, size_.count, size_.bytes));
  }
  for (const User& other : users_) {
    if (!other.connected) continue;
    if (own.side == Side::receiving && other.side == Side::receiving) {
      throw Error(fmt::format(
          "reorgs {} and {} cannot both receive into one buffer set while they are connected: it "
          "is ambiguous which is to fill a free buffer, and either could starve the other",
          text::quoted(other.name), text::quoted(own.name)));
    }
    if (lacks_memory(core)) {
      throw Error(fmt::format(
          "reorg {} wants more or larger buffers than its set has, and the set cannot grow while "
          "{} is connected",
          text::quoted(own.name), text::quoted(other.name)));
    }
  }
}

void Stock::note_connected(const Core& core, bool connected) noexcept {
  for (User& one : users_) {
    if (one.core == &core) one.connected = connected;
  }
}

Stock::Size Stock::size() const noexcept {
  Size most;
  for (const User& one : users_) {
    most = {std::max(most.bytes, one.wants.bytes), std::max(most.alignment, one.wants.alignment),
            std::max(most.count, one.wants.count)};
  }
  return bound_ || size_.covers(most) ? size_ : most;
}

bool Stock::lacks_memory(const Core& core) const noexcept {
  return !size_.covers(user(core).wants);
}

bool Stock::is_to_grow(const Core& core) const noexcept {
  const auto in_the_way = [&](const User& one) { return one.connected && one.core != &core; };
  return !size_.covers(size()) && std::none_of(users_.begin(), users_.end(), in_the_way);
}

Result<Slots> Stock::allocate(const Size& size) const {
  Slots slots;
  while (slots.size() < size.count) {
    Result<Buffer> memory = node_->allocate_shared(size.room());
    if (!memory) return std::move(static_cast<Result<>&>(memory));
    slots.push_back(slot_in(std::move(*memory), size));
  }
  return slots;
}

void Stock::fill(const Size& size, Slots slots) noexcept {
  size_ = size;
  slots_ = std::move(slots);
}

void Stock::bind(Region& region) {
  const Size wanted = size();
  if (bound_ || !slots_.empty()) throw Error("it has its memory already");
  if (users_.empty()) throw Error("no reorg has been created on it, so it has no size yet");
  if (reinterpret_cast<std::uintptr_t>(region.bytes().data()) % pool_alignment != 0) {
    throw Error("the region does not start at a multiple of 64 bytes");
  }
  if (region.size() < wanted.total()) {
    throw Error(
        fmt::format("it needs {} bytes, but the region has {}", wanted.total(), region.size()));
  }
  Slots slots;
  while (slots.size() < wanted.count) {
    slots.push_back(slot_in(region.slice(slots.size() * wanted.room(), wanted.room()), wanted));
  }
  lendable_ = bool(BufferAccess::block(slots[0]->memory)->origin->segment().descriptor());
  bound_ = true;
  fill(wanted, std::move(slots));
}

bool Stock::has(const Slot& slot) const noexcept {
  return std::any_of(slots_.begin(), slots_.end(), [&](auto& own) { return own.get() == &slot; });
}

// The first that is free is the likeliest to be in the cache.
std::shared_ptr<Slot> Stock::take() {
  bool any_in_doubt = false;
  for (const auto& slot : slots_) {
    if (slot.use_count() != 1) continue;
    if (slot->in_doubt) {
      node_->host().ledger->collect(false);
      const Block& block = *BufferAccess::block(slot->memory);
      slot->in_doubt = block.handles.load(std::memory_order_acquire) != 1;  // [handles]
    }
    if (!slot->in_doubt) return slot;
    any_in_doubt = true;
  }
  if (any_in_doubt) hub_->look_again_soon();
  return nullptr;
}

}  // namespace tailrace::detail::reorg
