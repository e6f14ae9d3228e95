#include "channel/zmq/socket.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <chrono>
#include <cstring>
#include <new>
#include <thread>

#include "os/events.hpp"
#include "os/file.hpp"
#include "os/inet.hpp"
#include "os/stream_state.hpp"
#include "os/text.hpp"

namespace tailrace::detail::zmq {
namespace {

constexpr std::size_t scheme_length = 6;

[[noreturn]] void fail(const std::string& action) {
  throw Error(action + ": " + library().zmq_strerror(library().zmq_errno()));
}

void set_bytes(void* socket, int name, const void* bytes, std::size_t size) {
  if (library().zmq_setsockopt(socket, name, bytes, size) != 0) fail("cannot set up the socket");
}

template <class Value>
void set(void* socket, int name, Value value) {
  set_bytes(socket, name, &value, sizeof value);
}

void* new_context() {
  // libzmq aborts if it runs out of descriptors as it starts its threads.
  {
    const std::array<os::Bell, 12> spare;
  }
  void* const context = library().zmq_ctx_new();
  if (context == nullptr) fail("cannot start libzmq");
  return context;
}

void end_context(void* context) {
  while (library().zmq_ctx_term(context) != 0 && library().zmq_errno() == EINTR) {
  }
}

void close_socket(void* socket) {
  library().zmq_socket_monitor(socket, nullptr, 0);
  library().zmq_close(socket);
}

/// REQ and REP would wedge at a lost reply, and PUB does not tell who has subscribed.
int type_of(Kind kind) {
  constexpr std::array types{ZMQ_PUSH,   ZMQ_PULL,   ZMQ_XPUB,   ZMQ_SUB,   ZMQ_PAIR,
                             ZMQ_DEALER, ZMQ_ROUTER, ZMQ_DEALER, ZMQ_ROUTER};
  return types.at(static_cast<std::size_t>(kind));
}

}  // namespace

Socket::Socket(const Address& address, Role role, std::size_t frame_limit)
    : context_(new_context(), end_context),
      monitor_(open(ZMQ_PAIR)),
      socket_(open(type_of(*address.kind))) {
  constexpr const char* monitor_name = "inproc://monitor";
  set(monitor_.get(), ZMQ_RCVHWM, 0);
  if (library().zmq_socket_monitor(socket_.get(), monitor_name, ZMQ_EVENT_ALL) != 0 ||
      library().zmq_connect(monitor_.get(), monitor_name) != 0) {
    fail("cannot watch the socket");
  }
  set_up(address, role, frame_limit);
  for (const Endpoint& endpoint : address.endpoints) {
    set(socket_.get(), ZMQ_IPV6, endpoint.text.starts_with("tcp://[") ? 1 : 0);
    endpoint.binds ? bind(endpoint.text) : connect(endpoint.text);
  }
}

Socket::Handle Socket::open(int type) const {
  Handle socket(library().zmq_socket(context_.get(), type), close_socket);
  if (!socket) fail("cannot create a socket");
  set(socket.get(), ZMQ_LINGER, 0);
  return socket;
}

void Socket::set_up(const Address& address, Role role, std::size_t frame_limit) {
  // libzmq counts messages, not bytes, so it gets few. But if a Unix socket hangs up while that
  // queue is full, libzmq discards what it had yet to read; there the length stays ZeroMQ's own.
  constexpr std::uint32_t short_queue = 32;
  constexpr std::uint32_t usual_queue = 1000;
  const bool over_ipc = std::ranges::any_of(
      address.endpoints, [](const Endpoint& endpoint) { return endpoint.text.starts_with("ipc"); });
  void* const socket = socket_.get();
  const int type = type_of(*address.kind);
  queue_ = address.queue != 0 ? address.queue : (over_ipc ? usual_queue : short_queue);
  set(socket, ZMQ_RCVHWM, static_cast<int>(queue_));
  // These two would drop at their limit. The sender's window bounds what they are given.
  const bool drops = type == ZMQ_XPUB || type == ZMQ_ROUTER;
  const std::uint32_t outward = address.queue != 0 ? address.queue : short_queue;
  set(socket, ZMQ_SNDHWM, drops || type == ZMQ_SUB ? 0 : static_cast<int>(outward));
  // A receiver's empty replies pass no window, so a peer that does not read them loses them.
  if (drops && role == Role::receiver) set(socket, ZMQ_SNDHWM, 10 * static_cast<int>(usual_queue));
  set(socket, ZMQ_MAXMSGSIZE, static_cast<std::int64_t>(frame_limit));
  // With this, nothing is queued for a peer that is away. But what it sent last may be lost too.
  const bool one_way = role == Role::sender;
  const bool by_order = role == Role::client && address.envelope != Envelope::numbered;
  if (one_way || by_order || (role != Role::receiver && address.endpoints.size() > 1)) {
    set(socket, ZMQ_IMMEDIATE, 1);
  }
  if (type == ZMQ_ROUTER) set(socket, ZMQ_ROUTER_MANDATORY, 1);
  if (type == ZMQ_XPUB) set(socket, ZMQ_XPUB_VERBOSER, 1);
  if (!address.identity.empty()) {
    set_bytes(socket, ZMQ_ROUTING_ID, address.identity.data(), address.identity.size());
  }
  if (type == ZMQ_SUB && address.topics.empty()) set_bytes(socket, ZMQ_SUBSCRIBE, "", 0);
  for (const std::string& topic : address.topics) {
    set_bytes(socket, ZMQ_SUBSCRIBE, topic.data(), topic.size());
  }
}

void Socket::bind(const std::string& endpoint) const {
  const std::string action = "cannot bind " + text::printable(endpoint);
  const std::string place = endpoint.substr(scheme_length);
  if (endpoint.starts_with("ipc") && !place.starts_with('@')) {
    // libzmq would remove whatever is there.
    if (os::kind_of(place) != os::PathKind::absent && !os::is_socket(place)) {
      throw Error(action + ": the path is there already, and is no socket");
    }
    if (os::has_listener(place)) throw os::SystemError(action, EADDRINUSE);
  }
  if (library().zmq_bind(socket_.get(), endpoint.c_str()) == 0) return;
  if (library().zmq_errno() != ENODEV) fail(action);
  // It knows addresses and interfaces, but no host's name.
  const std::vector<RailPlace> places = os::resolve_place(place);
  const auto usable = std::ranges::find_if(
      places, [](const RailPlace& found) { return found.here && !found.text.starts_with('['); });
  if (usable == places.end()) throw Error(action + ": that is no address of this host");
  if (library().zmq_bind(socket_.get(), ("tcp://" + usable->text).c_str()) != 0) fail(action);
}

void Socket::connect(const std::string& endpoint) {
  // libzmq would look for an unknown host for ever, and say nothing.
  if (endpoint.starts_with("tcp")) {
    for (const RailPlace& place : os::resolve_place(endpoint.substr(scheme_length))) {
      called_.emplace("tcp://" + place.text, endpoint);
    }
  }
  if (library().zmq_connect(socket_.get(), endpoint.c_str()) != 0) {
    fail("cannot connect to " + text::printable(endpoint));
  }
  called_[endpoint] = endpoint;
}

std::string Socket::called_as(const std::string& endpoint) const {
  const auto found = called_.find(endpoint);
  return found == called_.end() ? "" : found->second;
}

void Socket::reconnect(const std::string& endpoint) const {
  library().zmq_disconnect(socket_.get(), endpoint.c_str());
  library().zmq_connect(socket_.get(), endpoint.c_str());
}

/// That thread takes its orders in turn, and reports a call that fails. Nothing can be at this
/// path.
void Socket::wait_for_worker() const try {
  static std::atomic<std::uint64_t> waits{0};
  const std::string name = fmt::format("inproc://worker{}", ++waits);
  const Handle listener = open(ZMQ_PAIR);
  const Handle caller = open(ZMQ_PUSH);
  set(listener.get(), ZMQ_RCVTIMEO, 5000);
  if (library().zmq_socket_monitor(caller.get(), name.c_str(), ZMQ_EVENT_CONNECT_RETRIED) != 0 ||
      library().zmq_connect(listener.get(), name.c_str()) != 0 ||
      library().zmq_connect(caller.get(), "ipc:///dev/null/none") != 0) {
    fail("cannot reach libzmq's thread");
  }
  Frame report;
  library().zmq_msg_recv(&report.message_, listener.get(), 0);
} catch (const Error&) {
  // There is no descriptor to ask with, and a pause is the next best thing.
  std::this_thread::sleep_for(std::chrono::milliseconds(50));
}

int Socket::option(const Handle& socket, int name) {
  int value = 0;
  std::size_t size = sizeof value;
  while (library().zmq_getsockopt(socket.get(), name, &value, &size) != 0) {
    if (library().zmq_errno() != EINTR) fail("cannot ask after the socket");
  }
  return value;
}

bool Socket::receive(const Handle& socket, std::vector<Frame>& frames) {
  for (bool more = true; more;) {
    zmq_msg_t* const frame = &frames.emplace_back().message_;
    if (library().zmq_msg_recv(frame, socket.get(), ZMQ_DONTWAIT) < 0) {
      frames.clear();
      return false;
    }
    more = library().zmq_msg_more(frame) != 0;
  }
  return true;
}

Socket::Sent Socket::send(std::span<const std::byte> bytes, bool more, zmq_free_fn* release,
                          void* hint) const {
  static std::byte nothing;
  Frame frame;
  void* const data = bytes.empty() ? &nothing : const_cast<std::byte*>(bytes.data());
  if (library().zmq_msg_init_data(&frame.message_, data, bytes.size(), release, hint) != 0) {
    library().zmq_msg_init(&frame.message_);
    release(data, hint);
    throw std::bad_alloc();
  }
  const int flags = ZMQ_DONTWAIT | (more ? ZMQ_SNDMORE : 0);
  if (library().zmq_msg_send(&frame.message_, socket_.get(), flags) >= 0) return Sent::yes;
  return library().zmq_errno() == EHOSTUNREACH ? Sent::no_such_peer : Sent::no_room;
}

std::optional<Socket::Event> Socket::next_event() const {
  std::vector<Frame> frames;
  if (!receive(monitor_, frames)) return std::nullopt;
  std::uint16_t what = 0;
  std::int32_t value = 0;
  const char* const bytes = frames.at(0).text().data();
  std::memcpy(&what, bytes, sizeof what);
  std::memcpy(&value, bytes + sizeof what, sizeof value);
  return Event{what, value, std::string(frames.at(1).text())};
}

}  // namespace tailrace::detail::zmq
