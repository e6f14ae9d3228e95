#include "request/two_way_end.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "channel/node_core.hpp"
#include "os/identity.hpp"

namespace tailrace::detail {

std::string Correspondent::name() const { return "'" + key.substr(0, key.rfind('#')) + "'"; }

void TwoWayEnd::open(Side side, std::size_t window) {
  constexpr std::size_t longest_name = 100;
  const std::weak_ptr weak = weak_from_this();
  const auto adopt_link = [weak](auto link) {
    if (const auto alive = weak.lock()) alive->adopt(std::move(link));
  };
  tending_ = std::make_unique<Task>(node_->host().engine, shared_from_this(), &TwoWayEnd::tend);
  node_->add(shared_from_this());
  EndInfo info{
      .address = address_,
      .shape = {.pattern = Pattern::request, .index = static_cast<std::uint32_t>(side)},
      .adopt_out = adopt_link,
      .adopt_in = adopt_link,
      .name = fmt::format("{}#{:x}", node_->host().name.substr(0, longest_name), os::random_id())};
  try {
    join(info, weak);
    info.shape.sends = true;
    info.window = window;
    join(std::move(info), weak);
  } catch (const Error&) {
    hang_up();
    throw;
  }
}

std::shared_ptr<Task> TwoWayEnd::task_for(std::uint64_t number) {
  return std::make_shared<Task>(node_->host().engine, shared_from_this(),
                                [number](TwoWayEnd& end) { end.service(number); });
}

Correspondent& TwoWayEnd::peer_named(const std::string& key) {
  for (const Peer& peer : peers_) {
    if (peer->key == key) return *peer;
  }
  peers_.emplace_back(std::make_shared<Correspondent>())->key = key;
  return *peers_.back();
}

void TwoWayEnd::adopt(std::unique_ptr<OutLink> link) {
  const std::lock_guard lock(lock_);
  if (closed_) return;
  const auto task = task_for(++last_number_);
  link->attach(task);
  calls_.push_back({task, std::move(link), last_number_});
  task->schedule();
}

void TwoWayEnd::adopt(std::unique_ptr<InLink> link) {
  const std::lock_guard lock(lock_);
  if (closed_) return;
  const auto task = task_for(++last_number_);
  link->attach(task);
  Correspondent& peer = peer_named(link->sender());
  // A network link that was given up is made anew, and what was on the old one is lost.
  if (peer.in.number != 0) sever(peer);
  peer.in.drop();
  peer.in = {task, std::move(link), last_number_};
  peer.hung_up = false;
  task->schedule();
  bell_->ring();
}

void TwoWayEnd::service_call(std::uint64_t number) {
  const auto call = std::find_if(calls_.begin(), calls_.end(),
                                 [&](const auto& known) { return known.number == number; });
  if (call == calls_.end()) return;
  if (!call->link->service()) {
    if (std::string why = call->link->fault(); !why.empty()) complain(Status::refused, why);
  } else if (const ReceiverTerms* const terms = call->link->terms()) {
    Correspondent& peer = peer_named(terms->name);
    if (peer.out.number != 0) sever(peer);
    peer.out.drop();
    peer.out = std::move(*call);
    bell_->ring();
  } else {
    return;
  }
  calls_.erase(call);
}

void TwoWayEnd::service(std::uint64_t number) {
  const std::lock_guard lock(lock_);
  service_call(number);
  for (const Peer& peer : peers_) {
    if (peer->in.number == number && peer->in.link && !peer->in.link->service()) {
      peer->hung_up = true;
      bell_->ring();
    }
    if (peer->out.number == number && peer->out.link && !peer->out.link->service()) {
      take_back(*peer, peer->out.link->recover().untaken);
      const std::string why = peer->out.link->fault();
      peer->out.drop();
      if (!why.empty()) break_off(*peer, why);
      bell_->ring();
    }
  }
  hand_over();
}

void TwoWayEnd::break_off(Correspondent& peer, std::string why) {
  peer.out.drop();
  peer.in.drop();
  complain(Status::refused, std::move(why));
  tending_->schedule();
}

void TwoWayEnd::sweep() {
  for (std::size_t index = peers_.size(); index-- > 0;) {
    Correspondent& peer = *peers_[index];
    if (peer.hung_up && peer.in.link && !peer.in.link->has_message()) peer.in.drop();
    if (peer.in.link || peer.out.link) continue;
    sever(peer);
    peers_.erase(peers_.begin() + static_cast<std::ptrdiff_t>(index));
    bell_->ring();
  }
}

Offer TwoWayEnd::offer(Correspondent& peer, Message& message, const Demand& demand) {
  Offer outcome = peer.out.link->offer(message, demand);
  if (outcome != Offer::needs_copy) return outcome;
  const Result<> copied = node_->copy_to_shared(message, Deadline::immediate());
  if (copied.status() == Status::too_large) return Offer::too_large;
  if (copied) outcome = peer.out.link->offer(message, demand);
  if (outcome != Offer::needs_copy) return outcome;
  tending_->schedule(std::chrono::milliseconds(5));  // No bell of this end's tells of memory.
  return Offer::full;
}

void TwoWayEnd::hand_over() {
  // The engine begins to listen in a turn of its own, where a failure is tried again.
  if (tend_locked() && !listening_) tending_->schedule();
}

void TwoWayEnd::tend() {
  const std::lock_guard lock(lock_);
  // Only here, since one asynchronous call usually follows another.
  const bool needed = tend_locked();
  if (listening_ == needed) return;
  // The bell is never reset, so a ring from before the watch began is reported too.
  needed ? tending_->watch(bell_->descriptor()) : tending_->unwatch(bell_->descriptor());
  listening_ = needed;
}

std::size_t TwoWayEnd::connected() const noexcept {
  const auto is_connected = [](const Peer& peer) { return peer->connected(); };
  return static_cast<std::size_t>(std::count_if(peers_.begin(), peers_.end(), is_connected));
}

void TwoWayEnd::hang_up() noexcept {
  leave();
  const std::lock_guard lock(lock_);
  on_close();
  calls_.clear();
  for (const Peer& peer : std::exchange(peers_, {})) {
    peer->in.drop();
    peer->out.drop();
  }
  complaints_.clear();
  bell_->ring();
}

}  // namespace tailrace::detail
