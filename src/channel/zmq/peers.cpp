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
      case ZMQ_EVENT_ACCEPTED:
        connections_.insert(event->value);
        in_doubt_.insert(event->value);
        break;
      case ZMQ_EVENT_HANDSHAKE_SUCCEEDED:
        greeted_ = std::min(greeted_ + 1, connections_.size());
        complained_ = false;
        break;
      case ZMQ_EVENT_HANDSHAKE_FAILED_NO_DETAIL: broke_off_ = true; break;
      case ZMQ_EVENT_DISCONNECTED: lose(*event, complaints); break;
      case ZMQ_EVENT_CONNECT_RETRIED:
        // A name may have come to mean another address, and then any of them could be meant.
        std::erase_if(not_called_,
                      [called = socket_.called_as(event->endpoint)](const auto& entry) {
                        return called.empty() || entry.first == called;
                      });
        break;
      default: break;
    }
    if (greeted_ == connections_.size()) in_doubt_.clear();
  }
  return complaints;
}

void Peers::lose(const Socket::Event& event, std::vector<std::string>& complaints) {
  const bool may_be_greeted = greeted_ > connections_.size() - in_doubt_.size();
  if (connections_.erase(event.value) == 0) return;
  // One that is in doubt is taken to have failed. To count a peer too few would leave it unserved.
  const bool was_greeted = in_doubt_.erase(event.value) == 0;
  const bool broke_off = std::exchange(broke_off_, false);
  lost_one_ = lost_one_ || was_greeted || may_be_greeted;
  if (was_greeted) {
    lapsed_ = --greeted_ == 0 || lapsed_;
  } else if (!broke_off && !may_be_greeted && !std::exchange(complained_, true)) {
    complaints.push_back(fmt::format("a peer on {} is no ZeroMQ {} socket, or wants a password",
                                     text::printable(event.endpoint), partners_of(kind_)));
  }
  const std::string called = socket_.called_as(event.endpoint);
  if (called.empty()) return;
  not_called_[called] = {.was_greeted = was_greeted};
  next_call_ = Clock::now() + call_interval;
}

std::vector<std::string> Peers::call_again() {
  std::vector<std::string> complaints;
  if (not_called_.empty() || Clock::now() < next_call_) return complaints;
  next_call_ = Clock::now() + call_interval;
  for (auto entry = not_called_.begin(); entry != not_called_.end();) {
    if (++entry->second.looks < looks_before_calling) {
      // Its thread may have stood still while this one ran.
      if (entry->second.looks + 1 == looks_before_calling) socket_.wait_for_worker();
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

std::size_t Peers::unread_bytes() const noexcept {
  std::size_t bytes = 0;
  for (const int connection : connections_) bytes += os::unread_bytes(connection);
  return bytes;
}

}  // namespace tailrace::detail::zmq
