// A kind of rail of one's own: "unix://NAME" is a stream socket in Linux's abstract namespace.
// A PCIe link, a serial line or a vendor's fabric would need the same three classes.

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>
#include <iostream>
#include <system_error>
#include <tailrace/node.hpp>
#include <tailrace/rail.hpp>

namespace {

[[noreturn]] void fail() {
  throw tailrace::RailError(std::generic_category().message(errno),
                            errno == ECONNREFUSED || errno == ECONNRESET || errno == EPIPE);
}

class UnixRail : public tailrace::Rail {
 public:
  explicit UnixRail(int socket) : socket_(socket) {
    if (socket < 0) fail();
  }
  ~UnixRail() override { ::close(socket_); }

  std::size_t write(std::span<const Bytes> pieces) override {
    return moved(::send(socket_, pieces[0].data(), pieces[0].size(), MSG_NOSIGNAL));
  }
  std::size_t read(std::span<std::byte> room) override {
    const ssize_t count = ::recv(socket_, room.data(), room.size(), 0);
    if (count == 0) throw tailrace::RailError("the peer hung up", true);
    return moved(count);
  }
  int descriptor() const override { return socket_; }

 private:
  static std::size_t moved(ssize_t count) {
    if (count < 0 && errno != EAGAIN) fail();
    return count < 0 ? 0 : static_cast<std::size_t>(count);
  }

  int socket_;
};

constexpr int socket_flags = SOCK_NONBLOCK | SOCK_CLOEXEC;

struct UnixListener : tailrace::RailListener {
  explicit UnixListener(std::string text) : name(std::move(text)) {}

  std::unique_ptr<tailrace::Rail> accept() override {
    const int caller = ::accept4(descriptor(), nullptr, nullptr, socket_flags);
    return caller < 0 && errno == EAGAIN ? nullptr : std::make_unique<UnixRail>(caller);
  }
  int descriptor() const override { return socket.descriptor(); }
  std::string place() const override { return name; }

  std::string name;
  UnixRail socket{::socket(AF_UNIX, SOCK_STREAM | socket_flags, 0)};
};

class UnixRails : public tailrace::RailKind {
 public:
  std::string scheme() const override { return "unix"; }
  std::vector<tailrace::RailPlace> resolve(const std::string& text) override {
    if (text.size() >= sizeof(sockaddr_un::sun_path)) throw tailrace::Error("the name is too long");
    return {{.text = text, .here = true, .loopback = true}};
  }
  std::unique_ptr<tailrace::RailListener> listen(const std::string& place) override {
    auto listener = std::make_unique<UnixListener>(place);
    const int socket = listener->descriptor();
    if (at(place, ::bind, socket) && ::listen(socket, SOMAXCONN) == 0) return listener;
    if (errno != EADDRINUSE) fail();
    return nullptr;
  }
  std::unique_ptr<tailrace::Rail> dial(const std::string& place) override {
    auto rail = std::make_unique<UnixRail>(::socket(AF_UNIX, SOCK_STREAM | socket_flags, 0));
    if (!at(place, ::connect, rail->descriptor())) fail();
    return rail;
  }

 private:
  static bool at(const std::string& place, decltype(::connect) call, int socket) {
    sockaddr_un address{AF_UNIX, {}};
    place.copy(address.sun_path + 1, place.size());
    return call(socket, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0;
  }
};

}  // namespace

int main() {
  const tailrace::NodeOptions options{.network = {.rails = {std::make_shared<UnixRails>()}}};
  const std::string address = "unix://example-" + std::to_string(::getpid());
  tailrace::Node near(options);
  tailrace::Node far(options);
  tailrace::Receiver in = far.pull(address);
  tailrace::Sender out = near.push(address);
  out.send({{.frame = 7}, near.allocate(10'000'000).value()}).value();
  const tailrace::Message message = in.receive().value();
  std::cout << "frame " << message[0].header.frame << ": " << message.payload_bytes() << " bytes\n";
}
