// The half of a Pump that sends. libzmq is lent each payload where it lies.

#include <atomic>

#include "channel/zmq/pump.hpp"

namespace tailrace::detail::zmq {

/// A message that flies. The pump holds it until it has been sent, and so does each of its frames.
struct Pump::Parcel {
  Hatch& hatch;  ///< It outlives the socket.
  Message message{};
  Envelopes::Wrapping wrapping{};
  std::atomic<std::size_t> holders{1};

  static void release(void* /*bytes*/, void* hint) noexcept {
    auto* const parcel = static_cast<Parcel*>(hint);
    if (parcel->holders.fetch_sub(1) != 1) return;
    Hatch& hatch = parcel->hatch;
    const std::size_t bytes = parcel->message.payload_bytes();
    delete parcel;
    hatch.land(bytes);
  }
};

Socket::Sent Pump::send(Parcel& parcel) {
  const Prefix& prefix = parcel.wrapping.prefix;
  const std::size_t frames = prefix.size() + parcel.wrapping.parts;
  for (std::size_t at = 0; at < frames; ++at) {
    const auto bytes = at < prefix.size() ? std::as_bytes(std::span(prefix[at]))
                                          : parcel.message[at - prefix.size()].payload.view();
    ++parcel.holders;
    const Socket::Sent sent = socket_.send(bytes, at + 1 < frames, Parcel::release, &parcel);
    // A later frame fails only as its peer goes, and then libzmq expects the rest, to discard them.
    if (at == 0 && sent != Socket::Sent::yes) return sent;
  }
  return Socket::Sent::yes;
}

/// Returns whether there may be more.
bool Pump::send_some() {
  constexpr int most_at_once = 256;
  if (role_ != Role::server && seats_.empty()) return false;
  std::uint64_t unaddressed = 0;
  int count = 0;
  for (; count < most_at_once; ++count) {
    if (pending_ == nullptr) {
      Message message;
      if (!hatch_->launch(message)) break;
      pending_ = new Parcel{*hatch_, std::move(message)};
      pending_->wrapping = envelopes_.wrap(pending_->message);
      settling_ = {};
    }
    // A ROUTER's first frame is only the peer's identity.
    const bool hollow =
        role_ != Role::server && address_.kind == Kind::router && pending_->message.size() == 1;
    const Socket::Sent sent = hollow ? Socket::Sent::no_such_peer : send(*pending_);
    // These two never lack room, but for a peer that is going.
    const bool routes = role_ == Role::server || address_.kind == Kind::router;
    if (sent == Socket::Sent::no_room && !routes) break;
    unaddressed += sent == Socket::Sent::yes ? 0 : 1;
    Parcel::release(nullptr, std::exchange(pending_, nullptr));
  }
  // A sender learns of what was not delivered from a link that goes.
  if (unaddressed != 0 && role_ != Role::server && wishes_.sender) {
    new_seat(false)->vacate(unaddressed);
  }
  return count == most_at_once;
}

void Pump::send_own(Prefix frames) {
  if (frames.empty()) return;
  auto* const parcel = new Parcel{*hatch_, {}, {std::move(frames)}};
  hatch_->launch_own();
  settling_ = {};
  send(*parcel);
  Parcel::release(nullptr, parcel);
}

void Pump::take_back_pending() {
  const std::unique_ptr<Parcel> parcel(std::exchange(pending_, nullptr));
  if (parcel) hatch_->put_back(std::move(parcel->message));
}

/// libzmq lets go of a message before it has written it, and loses it if it closes meanwhile.
void Pump::settle() {
  constexpr auto longest_unasked = std::chrono::milliseconds(50);
  if (!hatch_->awaits_settling() || !envelopes_.all_answered()) {
    settling_ = {};
  } else if (settling_.interval > longest_unasked && !settling_.was_quiet && !wishes_.waited_for &&
             !wishes_.stopping) {
    settling_.next = Clock::time_point::max();  // A peer is not reading, and nobody here minds.
  } else if (settling_.passed([&] { return peers_.all_sent(); })) {
    hatch_->settle();
  }
}

}  // namespace tailrace::detail::zmq
