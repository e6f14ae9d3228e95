// After the handshake, a message is its length in eight bytes and then its bytes. One of no length
// is a heartbeat.

#include "cluster/tcp_wires.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "link/net/wire.hpp"
#include "os/inet.hpp"
#include "os/tcp.hpp"

namespace tailrace::detail {
namespace {

constexpr unsigned beats_of_silence = 8;
constexpr std::uint64_t wire_message_limit = std::uint64_t{4} << 30U;

Wires::Bytes length_of(std::uint64_t size) {
  return std::make_shared<const std::string>(reinterpret_cast<const char*>(&size), sizeof size);
}

}  // namespace

TcpWires::TcpWires(std::shared_ptr<Engine> engine, const Terms& terms)
    : engine_(std::move(engine)),
      terms_(terms),
      surroundings_{manners_towards(terms.token), {os::tcp_rails()}, {}} {}

std::shared_ptr<TcpWires> TcpWires::create(std::shared_ptr<Engine> engine, const Terms& terms) {
  auto wires = std::make_shared<TcpWires>(std::move(engine), terms);
  wires->surroundings_.task =
      std::make_shared<const Task>(wires->engine_, wires, &TcpWires::service);
  return wires;
}

/// Both sides of a handshake must name one domain, and here that is whoever is being called.
std::shared_ptr<const net::Manners> TcpWires::manners_towards(std::uint64_t token) const {
  const net::Identity identity{
      token == 0 ? "the root of a run" : fmt::format("host-{:016x}", token), 1};
  return std::make_shared<const net::Manners>(
      net::Manners{net::Key::of(terms_.key), terms_.encrypt, identity, engine_});
}

std::string TcpWires::listen(const std::string& place) {
  const std::lock_guard lock(mutex_);
  std::unique_ptr<RailListener> listener = os::tcp_rails()->listen(place);
  if (!listener) return "";
  const std::string bound = listener->place();
  doorway_.keep(std::move(listener));
  return bound.substr(bound.rfind(':'));
}

void TcpWires::set_silence(Clock::duration limit) {
  const std::lock_guard lock(mutex_);
  beat_ = limit / beats_of_silence;
  most_quiet_beats_ = beats_of_silence;
  for (auto& [id, wire] : wires_) wire.quiet_beats = 0;
  next_beat_ = {};
  surroundings_.task->schedule();
}

std::optional<TcpWires::Event> TcpWires::take_event_of(WireId wire) {
  const std::lock_guard lock(mutex_);
  const auto next = wire == 0 ? events_.begin() : std::ranges::find(events_, wire, &Event::wire);
  if (next == events_.end()) return std::nullopt;
  Event event = std::move(*next);
  events_.erase(next);
  return event;
}

std::string TcpWires::near_address(WireId wire) { return address_on(wire, true); }
std::string TcpWires::far_address(WireId wire) { return address_on(wire, false); }

std::string TcpWires::address_on(WireId wire, bool near) {
  const std::lock_guard lock(mutex_);
  const auto found = wires_.find(wire);
  if (found == wires_.end() || !found->second.rail) return "";
  const int socket = found->second.rail->descriptor();
  try {
    return (near ? os::InetAddress::of_socket(socket) : os::InetAddress::of_peer(socket)).host();
  } catch (const os::SystemError&) {
    return "";
  }
}

bool TcpWires::all_written() {
  const std::lock_guard lock(mutex_);
  flush_awaited_ = std::ranges::any_of(wires_, [](const auto& entry) {
    return entry.second.rail && !entry.second.outgoing.empty();
  });
  return !flush_awaited_;
}

WireId TcpWires::dial(const Contact& contact) {
  const std::lock_guard lock(mutex_);
  Wire& wire = wires_[++last_wire_];
  wire.manners = manners_towards(contact.token);
  wire.untried.assign(contact.places.begin(), contact.places.end());
  surroundings_.task->schedule();
  return last_wire_;
}

void TcpWires::send(WireId wire, Bytes message) {
  const std::lock_guard lock(mutex_);
  const auto found = wires_.find(wire);
  if (found == wires_.end()) return;
  found->second.outgoing.push_back(length_of(message->size()));
  found->second.outgoing.push_back(std::move(message));
  try {
    if (found->second.rail) write(found->second);
  } catch (const Error&) {
    surroundings_.task->schedule();  // It meets the same failure, after reading what came first.
  }
}

void TcpWires::close(WireId wire) {
  const std::lock_guard lock(mutex_);
  std::erase_if(events_, [&](const Event& event) { return event.wire == wire; });
  if (const auto found = wires_.find(wire); found != wires_.end()) found->second.closing = true;
  surroundings_.task->schedule();
}

void TcpWires::service() {
  const std::lock_guard lock(mutex_);
  doorway_.service([&](std::unique_ptr<net::Talk> talk, const net::Note& /*first*/) {
    talk->say(net::Beat{});
    Wire& wire = wires_[++last_wire_];
    wire.talks.push_back(std::move(talk));
    wire.answers = true;
  });

  // Silence is counted in this side's own beats, so a host that was paused does not blame others.
  const Clock::time_point now = Clock::now();
  const bool beat = now >= next_beat_;
  if (beat) next_beat_ = now + beat_;
  for (auto entry = wires_.begin(); entry != wires_.end();) {
    auto& [id, wire] = *entry;
    if (tend(id, wire, beat)) {
      ++entry;
      continue;
    }
    wire.failure.wire = id;
    if (!wire.closing) events_.push_back(std::move(wire.failure));
    if (wire.rail) surroundings_.task->unwatch(wire.rail->descriptor());
    entry = wires_.erase(entry);
  }
  if (!wires_.empty()) surroundings_.task->schedule(next_beat_ - now);
  if (!events_.empty() || flush_awaited_) bell_.ring();
}

/// Returns false once the wire is of no more use.
bool TcpWires::tend(WireId id, Wire& wire, bool beat) {
  try {
    if (!wire.rail && (wire.closing || !shake_hands(wire))) return false;
    if (wire.rail) {
      read(id, wire);
      if (beat && wire.outgoing.empty() && !wire.closing) wire.outgoing.push_back(length_of(0));
      write(wire);
      if (wire.closing && wire.outgoing.empty()) return false;
    }
  } catch (const Error& error) {
    wire.failure = {.kind = Event::failed, .text = error.what()};
    return false;
  }
  return !beat || ++wire.quiet_beats <= most_quiet_beats_;
}

/// Each place has a head start over the next, so that all hosts come to use the same network.
void TcpWires::call_next_place(Wire& wire) const {
  constexpr std::chrono::seconds head_start{1};
  const Clock::time_point now = Clock::now();
  for (; !wire.untried.empty() && (wire.talks.empty() || now >= wire.next_call);
       wire.untried.pop_front()) {
    try {
      wire.talks.push_back(std::make_unique<net::Talk>(os::tcp_rails()->dial(wire.untried.front()),
                                                       true, *wire.manners, surroundings_.task));
      wire.talks.back()->say(net::Beat{});
      wire.next_call = now + head_start;
      surroundings_.task->schedule();
    } catch (const Error& error) {
      if (wire.failure.kind != Event::mismatch) wire.failure.text = error.what();
    }
  }
  if (!wire.untried.empty()) surroundings_.task->schedule(wire.next_call - now);
}

/// Returns false if every call has failed.
bool TcpWires::shake_hands(Wire& wire) const {
  for (auto talk = wire.talks.begin(); talk != wire.talks.end();) {
    try {
      if (wire.answers ? (*talk)->flush() : (*talk)->hear().has_value()) {
        wire.rail = (*talk)->release();
        wire.talks.clear();
        wire.failure = {.kind = Event::failed, .text = "it has gone silent"};
        surroundings_.task->watch(wire.rail->descriptor(), true);
        return true;
      }
      ++talk;
      continue;
    } catch (const net::Mismatch& error) {
      wire.failure = {.kind = Event::mismatch, .text = error.what()};
    } catch (const Error& error) {
      if (wire.failure.kind != Event::mismatch) wire.failure.text = error.what();
    }
    talk = wire.talks.erase(talk);
  }
  call_next_place(wire);
  return !wire.talks.empty();
}

void TcpWires::read(WireId id, Wire& wire) {
  for (;;) {
    const bool in_body = !wire.incoming.empty();
    const auto room = in_body ? std::as_writable_bytes(std::span(wire.incoming))
                              : std::as_writable_bytes(std::span(&wire.length, 1));
    const std::size_t count = wire.rail->read(room.subspan(wire.filled));
    if (count == 0) return;
    wire.quiet_beats = 0;
    wire.filled += count;
    if (wire.filled < room.size()) continue;
    wire.filled = 0;
    if (!in_body) {
      if (wire.length > wire_message_limit) throw Error("it sent an overlong message");
      wire.incoming.resize(wire.length);
    } else if (std::string whole = std::exchange(wire.incoming, {}); !wire.closing) {
      events_.push_back({id, Event::message, std::move(whole)});
    }
  }
}

void TcpWires::write(Wire& wire) {
  constexpr std::size_t most_pieces = 64;
  for (std::vector<Rail::Bytes> pieces; !wire.outgoing.empty(); pieces.clear()) {
    for (std::size_t at = 0; at < std::min(wire.outgoing.size(), most_pieces); ++at) {
      pieces.push_back(
          std::as_bytes(std::span(*wire.outgoing[at])).subspan(at == 0 ? wire.written : 0));
    }
    const std::size_t count = wire.rail->write(pieces);
    if (count == 0) return;
    wire.written += count;
    while (!wire.outgoing.empty() && wire.written >= wire.outgoing.front()->size()) {
      wire.written -= wire.outgoing.front()->size();
      wire.outgoing.pop_front();
    }
  }
}

}  // namespace tailrace::detail
