// A reorg's memory and its sessions.

#include <fmt/core.h>

#include "channel/node_core.hpp"
#include "os/text.hpp"
#include "reorg/core.hpp"

namespace tailrace::detail::reorg {

std::size_t Core::staging_size() const noexcept {
  const Half& own = halves_[Side::sending];
  return own.stock && (own.crosses_hosts || !own.stock->lendable()) ? charter_.staging : 0;
}

std::size_t Core::scratch_size() const noexcept {
  return Tiling::streams(halves_[Side::receiving].share.bytes()) ? Tiling::scratch_size : 0;
}

std::size_t Core::in_transit() const noexcept {
  const Half& own = halves_[Side::receiving];
  return own.stock && own.crosses_hosts ? charter_.staging : 0;
}

ReorgMemory Core::memory() const {
  const Hub::Lock lock(hub_->mutex);
  ReorgMemory memory{.hidden = staging_size() + scratch_size(), .in_transit = in_transit()};
  for (const Half& own : halves_.both) {
    const std::size_t bytes = own.stock ? own.stock->size().total() : 0;
    memory.visible += std::min(bytes, ~memory.visible);
  }
  return memory;
}

Result<> Core::prepare(bool together) {
  Hub::Lock lock(hub_->mutex);
  for (const Half& own : halves_.both) {
    if (own.stock) own.stock->check_connect(*this);
  }
  for (const Half& own : halves_.both) {
    if (own.stock) own.stock->note_connected(*this, true);
  }
  stage_ = Stage::connecting;
  together_ = together;
  lock.unlock();

  Session::Memory memory;
  if (const Result<> gathered = gather(memory); !gathered) {
    const bool full = gathered.status() == Status::would_block;
    return charter_.failure(full ? Status::exhausted : gathered.status(), gathered.reason());
  }
  prepared_ = std::make_shared<Session>(charter_, node_, std::move(memory));
  return {};
}

/// Fresh pages take long to come, so the hub is not locked meanwhile.
Result<> Core::gather(Session::Memory& memory) {
  for (const Side side : both_sides) {
    const std::shared_ptr<Stock>& stock = memory.stocks[side] = halves_[side].stock;
    Hub::Lock lock(hub_->mutex);
    if (!stock || !stock->is_to_grow(*this)) continue;
    const Stock::Size size = stock->size();
    if (size.total() > node_->memory()) {
      return {Status::too_large,
              fmt::format("its {} side wants {} buffers of {}, but the `memory` of {} is {}",
                          to_string(side), size.count, text::bytes(size.room()),
                          text::quoted(node_->host().name), text::bytes(node_->memory()))};
    }
    stock->fill({}, {});
    lock.unlock();
    Result<Slots> slots = stock->allocate(size);
    if (!slots) return std::move(static_cast<Result<>&>(slots));
    lock.lock();
    stock->fill(size, std::move(*slots));
  }
  for (const auto& [buffer, size] :
       {std::pair(&memory.staging, staging_size()), std::pair(&memory.scratch, scratch_size())}) {
    if (size == 0) continue;
    Result<Buffer> room = node_->allocate_shared(size);
    if (!room) return std::move(static_cast<Result<>&>(room));
    *buffer = std::move(*room);
  }
  const std::size_t spare = node_->memory() - std::min(node_->memory(), node_->pool().allocated());
  if (spare < in_transit()) {
    return {Status::exhausted,
            fmt::format(
                "it wants {} for what comes from other hosts, but the pool of {} has {} left: "
                "raise `memory`, or lower `staging`",
                text::bytes(in_transit()), text::quoted(node_->host().name), text::bytes(spare))};
  }
  return {};
}

void Core::open() {
  const auto courier = charter_.pipeline ? Courier::by_name(node_, charter_.address, charter_.name,
                                                            charter_.self, *this)
                                         : Courier::over(port_);
  Hub::Lock lock(hub_->mutex);
  session_ = std::move(prepared_);
  session_->start(courier);
  hub_->add(session_);
  lock.unlock();
  courier->begin();
}

void Core::note_connected() {
  if (stage_ == Stage::connecting) stage_ = Stage::connected;
  hub_->changed();
}

void Core::begin_disconnecting() {
  stage_ = Stage::disconnecting;
  session_->begin_disconnecting();
}

void Core::reset(std::string_view what) noexcept {
  prepared_.reset();
  Hub::Lock lock(hub_->mutex);
  const std::shared_ptr<Session> session = std::move(session_);
  if (session) {
    session->fail(Status::closed, fmt::format("{} {}", session->own_label(), what));
    stats_.discarded += session->close();
    hub_->remove(*session);
    lock.unlock();
    session->courier()->close();
    lock.lock();
  }
  for (const Half& own : halves_.both) {
    if (own.stock) own.stock->note_connected(*this, false);
    if (own.own_stock) own.stock->fill({}, {});
  }
  if (stage_ != Stage::destroyed) stage_ = Stage::created;
  hub_->changed_course();
  lock.unlock();
}

template <class Tell>
void Core::tell_session(Tell tell) {
  if (!ready_.load(std::memory_order_acquire)) return;  // [ready]
  const Hub::Lock lock(hub_->mutex);
  if (!session_) return;
  try {
    tell(*session_);
  } catch (const std::bad_alloc&) {
    session_->fail(Status::exhausted, session_->own_label() + " ran out of memory");
  }
  hub_->changed(*session_);
}

void Core::hear(int member, Message note) {
  tell_session([&](Session& session) { session.hear(member, std::move(note)); });
}

void Core::reached(int member) {
  tell_session([&](Session& session) { session.reached(member); });
}

void Core::lost(int member, const std::string& why) {
  tell_session([&](Session& session) { session.lost(member, why); });
}

// Once a pipeline is connected, trouble in making further links is another connection's.
void Core::complain(Status status, const std::string& why) {
  tell_session([&](Session& session) {
    if (stage_ == Stage::connecting || !charter_.pipeline) session.fail(status, why);
  });
}

}  // namespace tailrace::detail::reorg
