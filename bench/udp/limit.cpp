// A bare recvmmsg loop, which hands its datagrams to nobody. SIGINT ends it.

#include <sys/socket.h>

#include <array>
#include <csignal>
#include <thread>

#include "udp/datagram.hpp"

namespace {

using namespace bench;

constexpr unsigned batch = 64;
volatile std::sig_atomic_t interrupted = 0;

int bound_socket(const Job& job) {
  const int socket = ::socket(AF_INET, SOCK_DGRAM, 0);
  const auto size = static_cast<int>(job.number("buffer"));
  if (::setsockopt(socket, SOL_SOCKET, SO_RCVBUFFORCE, &size, sizeof size) != 0) {
    ::setsockopt(socket, SOL_SOCKET, SO_RCVBUF, &size, sizeof size);
  }
  const sockaddr_in address = loopback_at(job.number("port"));
  require(::bind(socket, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0,
          "cannot bind");
  return socket;
}

void receive_datagrams(const Job& job) {
  job.pin(1);
  struct sigaction action{};
  action.sa_handler = [](int) { interrupted = 1; };
  ::sigaction(SIGINT, &action, nullptr);

  // As in the pool. At some offsets within a page, the kernel's copy takes several times as long.
  struct alignas(4096) Room {
    std::array<std::byte, datagram_size> bytes;
  };
  std::vector<Room> rooms(batch);
  std::array<iovec, batch> vectors{};
  std::array<mmsghdr, batch> headers{};
  for (unsigned slot = 0; slot < batch; ++slot) {
    vectors[slot] = {rooms[slot].bytes.data(), datagram_size};
    headers[slot].msg_hdr.msg_iov = &vectors[slot];
    headers[slot].msg_hdr.msg_iovlen = 1;
  }
  Tally tally(job.is("timed", "true"));
  const std::chrono::microseconds nap(job.number("batch_us"));
  const int socket = bound_socket(job);
  std::puts("ready");
  std::fflush(stdout);

  while (interrupted == 0) {
    const int count = ::recvmmsg(socket, headers.data(), batch, MSG_WAITFORONE, nullptr);
    const Clock::time_point looked = nap.count() != 0 ? Clock::now() : Clock::time_point{};
    for (int slot = 0; slot < count; ++slot) {
      tally.add(std::span(rooms[slot].bytes).first(headers[slot].msg_len));
    }
    if (nap.count() != 0 && count != batch) std::this_thread::sleep_until(looked + nap);
  }
  tally.print();
}

}  // namespace

int main(int argc, char** argv) { return run(argc, argv, receive_datagrams); }
