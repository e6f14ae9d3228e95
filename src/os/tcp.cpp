#include "os/tcp.hpp"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/uio.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cerrno>
#include <climits>

#include "os/fd.hpp"
#include "os/inet.hpp"

namespace tailrace::os {
namespace {

void set_option(const Fd& socket, int level, int option, int value) {
  ::setsockopt(socket.get(), level, option, &value, sizeof value);
}

Fd tcp_socket(const InetAddress& address) {
  Fd socket = Fd::open([&] {
    return ::socket(address.storage.ss_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
  });
  if (!socket) fail("cannot create a TCP socket");
  // For a listener, old connections do not hold its port; for a caller, it holds nobody else's.
  set_option(socket, SOL_SOCKET, SO_REUSEADDR, 1);
  return socket;
}

[[noreturn]] void fail_rail(int code) {
  throw RailError(SystemError("the connection failed", code).what(),
                  code == ECONNRESET || code == ECONNREFUSED || code == EPIPE);
}

class TcpRail final : public Rail {
 public:
  explicit TcpRail(Fd socket) : socket_(std::move(socket)) {
    set_option(socket_, IPPROTO_TCP, TCP_NODELAY, 1);
  }
  // Unread bytes would turn the close into a reset, and so drop what has not been sent yet.
  ~TcpRail() override {
    std::array<std::byte, longest_peek> again;
    if (peeked_ != 0 && !socket_.inherited()) ::recv(socket_.get(), again.data(), peeked_, 0);
  }

  std::size_t write(std::span<const Bytes> pieces) override {
    if (pieces.size() == 1) {
      return outcome(::send(socket_.get(), pieces[0].data(), pieces[0].size(), MSG_NOSIGNAL));
    }
    std::array<iovec, IOV_MAX> vectors;
    msghdr header{};
    header.msg_iov = vectors.data();
    for (const Bytes piece : pieces.first(std::min(pieces.size(), vectors.size()))) {
      vectors[header.msg_iovlen++] = {const_cast<std::byte*>(piece.data()), piece.size()};
    }
    return outcome(::sendmsg(socket_.get(), &header, MSG_NOSIGNAL));
  }

  // Data flows one way, so no reply carries the acknowledgement of a small message. The kernel
  // would send one, and free the packet, inside the very read that the application is waiting for.
  // So a small read after an empty one only peeks, and leaves that work to the next call.
  std::size_t read(std::span<std::byte> room) override {
    if (peeked_ != 0) {
      const std::size_t fresh = read_past_peeked(room);
      if (fresh != 0 || peeked_ != 0) return fresh;
      was_empty_ = true;
    }
    const bool peeks = was_empty_ && room.size() <= longest_peek;
    const std::size_t count =
        read_outcome(::recv(socket_.get(), room.data(), room.size(), peeks ? MSG_PEEK : 0));
    was_empty_ = count == 0;
    if (peeks) peeked_ = count;
    return count;
  }

  int descriptor() const override { return socket_.get(); }

  // Otherwise a large transfer would wake its reader for every few packets.
  bool arm(std::size_t awaited) override {
    constexpr std::size_t step = std::size_t{128} << 10U;
    const int mark =
        awaited < step ? 1 : static_cast<int>(std::bit_floor(std::min(awaited, 4 * step)));
    if (std::exchange(low_water_, mark) != mark) set_option(socket_, SOL_SOCKET, SO_RCVLOWAT, mark);
    return true;
  }

  void keep_queue_short() override {
    constexpr int unsent_bytes = 128 << 10U;
    set_option(socket_, IPPROTO_TCP, TCP_NOTSENT_LOWAT, unsent_bytes);
  }

 private:
  static constexpr std::size_t longest_peek = 1024;

  /// Returns how many bytes came after those.
  std::size_t read_past_peeked(std::span<std::byte> room) {
    std::array<std::byte, longest_peek> again;
    std::array<iovec, 2> vectors{{{again.data(), peeked_}, {room.data(), room.size()}}};
    msghdr header{};
    header.msg_iov = vectors.data();
    header.msg_iovlen = vectors.size();
    const std::size_t count = read_outcome(::recvmsg(socket_.get(), &header, 0));
    const std::size_t old = std::min(count, peeked_);
    peeked_ -= old;
    return count - old;
  }

  std::size_t read_outcome(ssize_t count) {
    if (count != 0) return outcome(count);
    // The kernel tells a failure once, and a write may have been the one to hear of it.
    if (failure_ != 0) fail_rail(failure_);
    throw RailError("the connection was closed", true);
  }

  std::size_t outcome(ssize_t count) {
    if (count >= 0) return static_cast<std::size_t>(count);
    if (errno == EAGAIN || errno == EINTR) return 0;
    if (failure_ == 0) failure_ = errno;
    fail_rail(failure_);
  }

  Fd socket_;
  int failure_ = 0;
  int low_water_ = 1;
  bool was_empty_ = false;
  std::size_t peeked_ = 0;  ///< Bytes that the caller has had, and that the socket still holds.
};

class TcpListener final : public RailListener {
 public:
  explicit TcpListener(Fd socket) : socket_(std::move(socket)) {}

  std::unique_ptr<Rail> accept() override {
    for (;;) {
      Fd caller = Fd::open(
          [&] { return ::accept4(socket_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK); });
      if (caller) return std::make_unique<TcpRail>(std::move(caller));
      if (errno == EAGAIN) return nullptr;
      if (errno != ECONNABORTED && errno != EINTR) fail("cannot accept a connection");
    }
  }
  int descriptor() const override { return socket_.get(); }
  std::string place() const override { return InetAddress::of_socket(socket_.get()).place(); }

 private:
  Fd socket_;
};

class TcpKind final : public RailKind {
 public:
  std::string scheme() const override { return "tcp"; }
  std::vector<RailPlace> resolve(const std::string& text) override { return resolve_place(text); }
  std::string place_towards(const std::string& place) override { return source_towards(place); }

  std::unique_ptr<RailListener> listen(const std::string& place) override {
    const InetAddress address = InetAddress::parse(place);
    Fd socket = tcp_socket(address);
    if (address.storage.ss_family == AF_INET6) set_option(socket, IPPROTO_IPV6, IPV6_V6ONLY, 0);
    if (::bind(socket.get(), address.get(), address.size) == 0 &&
        ::listen(socket.get(), SOMAXCONN) == 0) {
      return std::make_unique<TcpListener>(std::move(socket));
    }
    if (errno != EADDRINUSE) fail("cannot listen at " + place);
    return nullptr;
  }

  std::unique_ptr<Rail> dial(const std::string& place) override {
    const InetAddress address = InetAddress::parse(place);
    Fd socket = tcp_socket(address);
    if (::connect(socket.get(), address.get(), address.size) != 0 && errno != EINPROGRESS) {
      fail_rail(errno);
    }
    // With nobody listening, the kernel may pick the very same port for this end, and join the two.
    if (InetAddress::of_socket(socket.get()).place() == place) fail_rail(ECONNREFUSED);
    return std::make_unique<TcpRail>(std::move(socket));
  }
};

}  // namespace

std::shared_ptr<RailKind> tcp_rails() { return std::make_shared<TcpKind>(); }

}  // namespace tailrace::os
