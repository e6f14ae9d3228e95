// What the kernel allows: one bare TCP connection, with no framing. Role 1 listens.

#include <arpa/inet.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "network/workloads.hpp"

namespace bench {
namespace {

int checked(int result, const char* call) {
  if (result < 0) throw std::system_error(errno, std::generic_category(), call);
  return result;
}

int connection(const Job& job, std::size_t role) {
  sockaddr_in address{};
  address.sin_family = AF_INET;
  address.sin_port = htons(static_cast<std::uint16_t>(job.number("port")));
  require(inet_pton(AF_INET, job.text("host").c_str(), &address.sin_addr) == 1, "a bad host");
  const auto* place = reinterpret_cast<const sockaddr*>(&address);

  // An accepted socket inherits its listener's options.
  const int own = checked(socket(AF_INET, SOCK_STREAM, 0), "socket");
  const auto set = [&](int level, int option, int value) {
    checked(setsockopt(own, level, option, &value, sizeof value), "setsockopt");
  };
  set(IPPROTO_TCP, TCP_NODELAY, 1);
  if (job.has("buffer") && !job.is("buffer", "default")) {
    for (const int option : {SO_SNDBUF, SO_RCVBUF}) {
      set(SOL_SOCKET, option, static_cast<int>(job.number("buffer")));
    }
  }
  const Meeting meeting(job, role);
  if (role == 0) {
    meeting.meet();
    checked(connect(own, place, sizeof address), "connect");
    return own;
  }
  checked(bind(own, place, sizeof address), "bind");
  checked(listen(own, 1), "listen");
  meeting.meet();
  const int accepted = checked(accept(own, nullptr, nullptr), "accept");
  close(own);
  return accepted;
}

/// Writes `batch` messages at a time, and reads up to as many. It waits in one of three ways:
/// "block" in the call, "retry" it, or spin on poll() until it is "ready", which leaves the socket
/// unlocked.
class SocketPort {
 public:
  using Outgoing = std::byte*;
  using Incoming = const std::byte*;

  SocketPort(const Job& job, const Shape& shape)
      : size_(shape.size),
        room_(size_ * (job.has("batch") ? job.number("batch") : 1)),
        piece_(job.has("piece") ? job.number("piece") : room_),
        flags_(job.is("wait", "block") ? 0 : MSG_DONTWAIT),
        polls_(job.is("wait", "ready")),
        out_(shape.sends() ? make_storage(room_) : nullptr),
        in_(shape.receives() ? make_storage(room_) : nullptr),
        socket_(connection(job, shape.role)) {}
  SocketPort(const SocketPort&) = delete;
  SocketPort& operator=(const SocketPort&) = delete;
  ~SocketPort() { close(socket_); }

  Outgoing acquire() { return out_.get() + written_; }
  static std::byte* bytes(Outgoing data) { return data; }
  void send(Outgoing /*data*/, std::uint64_t /*label*/) {
    written_ += size_;
    if (written_ == room_) flush();
  }
  void flush() {
    for (std::size_t sent = 0; sent < written_;) {
      sent += moved(::send(socket_, out_.get() + sent, std::min(written_ - sent, piece_),
                           flags_ | MSG_NOSIGNAL));
      if (sent < written_) await(POLLOUT);
    }
    written_ = 0;
  }

  Incoming receive() {
    if (taken_ == room_) taken_ = filled_ = 0;
    while (filled_ < taken_ + size_) {
      await(POLLIN);
      filled_ +=
          moved(recv(socket_, in_.get() + filled_, std::min(room_ - filled_, piece_), flags_));
    }
    return in_.get() + taken_;
  }
  static const std::byte* view(Incoming data) { return data; }
  static std::uint64_t label(Incoming data) { return load_word(data, 0); }
  void release(Incoming /*data*/) { taken_ += size_; }
  [[noreturn]] static void forward(Incoming /*data*/) { fail("a connection has only two ends"); }

  /// The buffers are faulted in already.
  static void warm() {}
  void finish() { flush(); }

 private:
  void await(short events) const {
    pollfd watched{socket_, events, 0};
    while (polls_ && checked(poll(&watched, 1, 0), "poll") == 0) relax(false);
  }

  static std::size_t moved(ssize_t result) {
    require(result != 0, "the other side has hung up");
    if (result < 0 && errno != EAGAIN) checked(-1, "send or recv");
    return std::max<ssize_t>(result, 0);
  }

  std::size_t size_;
  std::size_t room_;
  std::size_t piece_;  // The most that one call moves, with the socket locked.
  int flags_;
  bool polls_;
  Storage out_;
  Storage in_;
  int socket_;
  std::size_t written_ = 0;
  std::size_t filled_ = 0;
  std::size_t taken_ = 0;
};

void contend(const Job& job) { play_on_ports<SocketPort>(1, job, Shape(job, job.number("role"))); }

}  // namespace
}  // namespace bench

int main(int argc, char** argv) { return bench::run(argc, argv, bench::contend); }
