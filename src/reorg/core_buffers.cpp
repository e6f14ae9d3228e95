// Checking a reorg's buffers out and in.

#include <fmt/core.h>

#include <algorithm>

#include "channel/end.hpp"
#include "os/text.hpp"
#include "reorg/core.hpp"

namespace tailrace::detail::reorg {

/// Nothing if the caller has to wait.
std::optional<Status> Core::try_get(Side side, Transfer& transfer) {
  if (stage_ == Stage::connecting) return std::nullopt;
  if (stage_ != Stage::connected || !session_) return Status::closed;
  const Half& own = halves_[side];
  const bool may_have_more = own.checked_out < own.limit;
  if (side == Side::sending) {
    if (session_->status() != Status::ok) return session_->status();
    if (may_have_more) transfer = {own.stock->take(), ShareAccess::shape(own.share)};
    return transfer.slot ? std::optional(Status::ok) : std::nullopt;
  }
  const std::optional<Status> arrival = session_->arrival();
  if (arrival != Status::ok) return arrival;
  if (!may_have_more) return std::nullopt;
  transfer = session_->take_arrival();
  ++stats_.received;
  return Status::ok;
}

Result<> Core::explain(Status status, Side side) const {
  if (status == Status::would_block || status == Status::end_of_stream) return status;
  if (stage_ != Stage::connected || !session_) {
    return charter_.failure(
        status, stage_ == Stage::destroyed ? "it or its node is gone" : "it is not connected");
  }
  if (status == session_->status()) return session_->failure();
  const Half& own = halves_[side];
  if (own.checked_out >= own.limit) {
    return charter_.failure(status, fmt::format("its {} side has all its {} buffers checked out",
                                                to_string(side), own.limit));
  }
  const std::string awaited = session_->awaited(side);
  if (awaited.empty()) return charter_.failure(status, "every buffer of its set is in use");
  return charter_.failure(
      status, fmt::format("it is waiting for {} to {}", awaited,
                          side == Side::sending ? "take what was put" : "put the next transfer"));
}

Result<> Core::get(Side side, Deadline deadline, Checkout& checkout) {
  const Share& planned = share(side);
  Hub::Lock lock(hub_->mutex);
  Transfer transfer;
  std::optional<Status> status;
  hub_->drive(lock, deadline, [&] { return (status = try_get(side, transfer)).has_value(); });
  hub_->called();
  if (status != Status::ok) return explain(status.value_or(expiry_of(deadline)), side);
  ++halves_[side].checked_out;
  transfer.slot->holder = shared_from_this();
  transfer.slot->side = side;
  checkout.data_ = transfer.slot->data;
  checkout.slot_ = std::move(transfer.slot);
  checkout.share_ = planned;
  ShareAccess::reshape(checkout.share_, transfer.shape);
  return {};
}

/// Locked. `holder` may be the last handle to a hub, so it must outlast the lock.
void Core::let_go(Checkout& checkout, std::shared_ptr<Core>& holder) noexcept {
  holder = std::move(checkout.slot_->holder);
  --holder->halves_[checkout.slot_->side].checked_out;
  checkout.slot_.reset();
  checkout.data_ = nullptr;
  holder->hub_->called();
  holder->hub_->changed();
}

void Core::drop(Checkout& checkout) noexcept {
  if (checkout.slot_->holder->inherited()) return abandon(checkout.slot_);
  std::shared_ptr<Core> holder;
  const Hub::Lock lock(checkout.slot_->holder->hub_->mutex);
  let_go(checkout, holder);
}

void Core::check_sendable(const Checkout& checkout) const {
  const Slot& slot = *checkout.slot_;
  const Half& own = half(Side::sending);
  const Core& holder = *slot.holder;
  const bool of_set = own.stock->has(slot);
  if (of_set && &holder == this) return;
  const char* why = nullptr;
  if (!of_set) {
    why = &holder == this ? "it is from before the reorg was last disconnected"
                          : "it is not of this reorg's sending buffer set";
  } else if (slot.side == Side::sending) {
    why = "it is ambiguous whether it was meant for that reorg: call reuse() first";
  } else if (!ShareAccess::alike(holder.halves_[Side::receiving].share, own.share)) {
    why = "the two lay it out differently, so what it holds is ambiguous: call reuse() first";
  } else if (charter_.terms.static_only &&
             ShareAccess::shape(checkout.share_) != ShareAccess::shape(own.share)) {
    why = "it is smaller than planned, and this reorg is static_only";
  } else {
    return;
  }
  throw Error(fmt::format("reorg {} cannot send this buffer of reorg {}: {}",
                          text::quoted(charter_.name), text::quoted(holder.name()), why));
}

Result<> Core::put(Checkout& checkout) {
  if (!checkout.slot_) throw Error("this buffer is empty: it has been put already, or moved from");
  if (checkout.slot_->holder->inherited()) return Status::closed;
  if (checkout.slot_->holder->hub_ != hub_) throw Error("this buffer is of another node's reorg");
  std::shared_ptr<Core> holder;
  const Hub::Lock lock(hub_->mutex);
  const Slot& slot = *checkout.slot_;
  if (slot.holder.get() != this || slot.side == Side::sending) {
    if (stage_ == Stage::connecting) return Status::would_block;
    if (stage_ != Stage::connected || !session_) return explain(Status::closed, Side::sending);
    check_sendable(checkout);
    if (session_->status() != Status::ok) return session_->failure();
    session_->put({checkout.slot_, ShareAccess::shape(checkout.share_)});
    ++stats_.sent;
  }
  let_go(checkout, holder);
  return {};
}

void Core::reuse(Checkout& checkout) {
  if (!checkout.slot_) throw Error("this buffer is empty: it has been put already, or moved from");
  const Half& own = half(Side::sending);
  std::shared_ptr<Core> holder;
  const Hub::Lock lock(hub_->mutex);
  if (stage_ == Stage::destroyed) {
    throw Error(fmt::format("the node of reorg {} has been closed", text::quoted(charter_.name)));
  }
  Slot& slot = *checkout.slot_;
  if (!own.stock->has(slot)) {
    throw Error(
        fmt::format("reorg {} cannot reuse this buffer of reorg {}: it is not of its sending "
                    "buffer set, or that has no memory yet",
                    text::quoted(charter_.name), text::quoted(slot.holder->name())));
  }
  if (own.stock->lacks_memory(*this)) {
    throw Error(fmt::format("this buffer is too small for reorg {}", text::quoted(charter_.name)));
  }
  holder = std::exchange(slot.holder, shared_from_this());
  --holder->halves_[std::exchange(slot.side, Side::sending)].checked_out;
  ++halves_[Side::sending].checked_out;
  checkout.share_ = own.share;
  hub_->changed();
}

void Core::resize(Checkout& checkout, std::span<const std::uint64_t> extents) {
  if (!checkout.slot_) throw Error("this buffer is empty: it has been put already, or moved from");
  const Core& holder = *checkout.slot_->holder;
  const Shape planned = holder.charter_.terms.shape();
  const std::size_t dimensions = checkout.share_.dimensions();
  std::string why;
  if (checkout.slot_->side != Side::sending) {
    why = "only its senders can";
  } else if (extents.size() != dimensions ||
             !std::equal(extents.begin(), extents.end(), planned.begin(), std::less_equal<>())) {
    why = fmt::format("give an extent for each dimension, up to {}",
                      reorg::describe(planned, dimensions));
  } else if (holder.charter_.terms.static_only &&
             !std::equal(extents.begin(), extents.end(), planned.begin())) {
    why = "it is static_only";
  } else {
    Shape shape{};
    std::copy(extents.begin(), extents.end(), shape.begin());
    return ShareAccess::reshape(checkout.share_, shape);
  }
  throw Error(
      fmt::format("cannot resize a transfer of reorg {}: {}", text::quoted(holder.name()), why));
}

}  // namespace tailrace::detail::reorg
