#pragma once

// One libzmq socket with a context of its own, so that destroying it frees its ports and every
// payload that it was given. One thread at a time. Nothing but the destructor blocks.

#include <map>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "channel/zmq/address.hpp"
#include "channel/zmq/library.hpp"

namespace tailrace::detail::zmq {

/// Which of the library's calls a socket serves.
enum class Role : std::uint8_t { sender, receiver, pair, client, server };

class Frame {
 public:
  Frame() noexcept { library().zmq_msg_init(&message_); }
  Frame(Frame&& other) noexcept : Frame() { library().zmq_msg_move(&message_, &other.message_); }
  Frame& operator=(Frame&&) = delete;
  ~Frame() { library().zmq_msg_close(&message_); }

  std::size_t size() const noexcept { return library().zmq_msg_size(&message_); }
  std::string_view text() const noexcept {
    return {static_cast<const char*>(library().zmq_msg_data(&message_)), size()};
  }

 private:
  friend class Socket;

  mutable zmq_msg_t message_;
};

class Socket {
 public:
  enum class Sent : std::uint8_t { yes, no_room, no_such_peer };
  struct Event {
    int what = 0;
    int value = 0;
    std::string endpoint;
  };

  /// The address has its kind. A peer that announces a frame over `frame_limit` is cut off. Throws
  /// Error if an endpoint cannot be used.
  Socket(const Address& address, Role role, std::size_t frame_limit);

  /// How many messages libzmq keeps from each peer.
  std::size_t queue() const noexcept { return queue_; }

  /// Readable while there is news for events(). Any call on the socket may use the news up, so only
  /// events() can say that it is time to sleep.
  int descriptor() const { return option(socket_, ZMQ_FD); }
  /// ZMQ_POLLIN and ZMQ_POLLOUT.
  int events() const { return option(socket_, ZMQ_EVENTS); }

  /// Fills the empty list with one whole message, if there is one.
  bool receive(std::vector<Frame>& frames) const { return receive(socket_, frames); }
  /// Lends the bytes. `release(bytes, hint)` is called once, on any thread, even after a failure.
  Sent send(std::span<const std::byte> bytes, bool more, zmq_free_fn* release, void* hint) const;

  /// Readable at a new event, once next_event() has found none.
  int event_descriptor() const { return option(monitor_, ZMQ_FD); }
  std::optional<Event> next_event() const;

  /// Returns once libzmq's thread has done what it had been asked to, or has failed to for 5 s. It
  /// holds up to 8 KiB each way that neither the kernel nor events() shows.
  void wait_for_worker() const;

  /// Calls again where libzmq has stopped doing so. What is queued for or from that peer is lost.
  void reconnect(const std::string& endpoint) const;
  /// An event's endpoint as it was given to connect to, or "". libzmq may have resolved its name.
  std::string called_as(const std::string& endpoint) const;

 private:
  using Handle = std::unique_ptr<void, void (*)(void*)>;

  static int option(const Handle& socket, int name);
  static bool receive(const Handle& socket, std::vector<Frame>& frames);
  Handle open(int type) const;
  void set_up(const Address& address, Role role, std::size_t frame_limit);
  void bind(const std::string& endpoint) const;
  void connect(const std::string& endpoint);

  // In this order, the monitor is still there to be told when the socket closes.
  Handle context_;
  Handle monitor_;
  Handle socket_;
  std::size_t queue_ = 0;
  std::map<std::string, std::string> called_;
};

}  // namespace tailrace::detail::zmq
