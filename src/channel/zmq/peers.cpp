#include "channel/zmq/peers.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "os/stream_state.hpp"
#include "os/text.hpp"

namespace tailrace::detail::zmq {
namespace {

/// libzmq says at once that it will call again. Several looks outlast a pause of the process.
constexpr auto call_interval = std::chrono::milliseconds(100);
constexpr unsigned looks_before_calling = 5;

const char* partners_of(Kind kind) {
  constexpr std::array partners{"PULL",
                                "PUSH",
                                "SUB or XSUB",
                                "PUB or XPUB",
                                "PAIR",
                                "DEALER, ROUTER or REP",
                                "DEALER, ROUTER or REQ",
                                "REP, ROUTER or DEALER",
                                "REQ, DEALER or ROUTER"};
  return partners.at(static_cast<std::size_t>(kind));
}

}  // namespace

Peers::Peers(const Socket& socket, const Address& address)
    : socket_(socket), kind_(*address.kind) {}

std::vector<std::string> Peers::hear() {
  std::vector<std::string> complaints;
  while (const auto event = socket_.next_event()) {
    switch (event->what) {
      case ZMQ_EVENT_CONNECTED:
      case ZMQ_EVENT_ACCEPTED: connections_.insert(event->value); break;
      case ZMQ_EVENT_HANDSHAKE_SUCCEEDED:
        ++greeted_;
        complained_ = false;
        break;
      case ZMQ_EVENT_HANDSHAKE_FAILED_NO_DETAIL: broke_off_ = true; break;
      case ZMQ_EVENT_DISCONNECTED: lose(*event, complaints); break;
      case ZMQ_EVENT_CONNECT_RETRIED: not_called_.erase(event->endpoint); break;
      default: break;
    }
  }
  return complaints;
}

void Peers::lose(const Socket::Event& event, std::vector<std::string>& complaints) {
  connections_.erase(event.value);
  // A handshake's event names no connection. While one is under way, it is taken to be what went.
  const bool was_greeted = greeted_ > connections_.size();
  const bool broke_off = std::exchange(broke_off_, false);
  if (was_greeted) {
    lapsed_ = --greeted_ == 0 || lapsed_;
  } else if (!broke_off && !std::exchange(complained_, true)) {
    complaints.push_back(fmt::format("a peer on {} is no ZeroMQ {} socket, or wants a password",
                                     text::printable(event.endpoint), partners_of(kind_)));
  }
  if (!socket_.calls(event.endpoint)) return;
  not_called_[event.endpoint] = {.was_greeted = was_greeted};
  next_call_ = Clock::now() + call_interval;
}

std::vector<std::string> Peers::call_again() {
  std::vector<std::string> complaints;
  if (not_called_.empty() || Clock::now() < next_call_) return complaints;
  next_call_ = Clock::now() + call_interval;
  for (auto entry = not_called_.begin(); entry != not_called_.end();) {
    if (++entry->second.looks < looks_before_calling) {
      ++entry;
      continue;
    }
    if (entry->second.was_greeted) {
      complaints.push_back(
          fmt::format("the peer on {} was cut off, for a frame that is far over `memory` or for "
                      "breaking the protocol",
                      text::printable(entry->first)));
    }
    socket_.reconnect(entry->first);
    entry = not_called_.erase(entry);
  }
  return complaints;
}

Clock::time_point Peers::next_call() const noexcept {
  return not_called_.empty() ? Clock::time_point::max() : next_call_;
}

void Peers::note_subscription(std::string_view frame) noexcept {
  if (frame.starts_with('\1')) ++subscriptions_;
  if (frame.starts_with('\0') && subscriptions_ != 0) --subscriptions_;
}

std::size_t Peers::count() const noexcept {
  if (kind_ == Kind::pub) return std::min(greeted_, subscriptions_);
  return kind_ == Kind::pair ? std::min<std::size_t>(greeted_, 1) : greeted_;
}

bool Peers::all_sent() const noexcept {
  return std::ranges::none_of(connections_, os::unsent_bytes);
}

bool Peers::all_read() const noexcept {
  return std::ranges::none_of(connections_, os::unread_bytes);
}

}  // namespace tailrace::detail::zmq
