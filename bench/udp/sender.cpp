// Sends evenly spaced datagrams over the loopback, and reads the CPU time of their receiver.

#include <sys/socket.h>

#include <array>
#include <ctime>
#include <thread>

#include "udp/datagram.hpp"

namespace {

using namespace bench;

class Board {
 public:
  explicit Board(std::size_t port) {
    const sockaddr_in address = loopback_at(port);
    require(::connect(socket_, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0,
            "cannot connect");
    bytes_.fill(std::byte{0x5a});
  }

  /// After a hold-up of its own it does not catch up, since no board would send such a burst.
  void send(double rate) {
    Front front{number_++, Clock::now()};
    while (front.sent < due_) front.sent = Clock::now();
    due_ = std::max(due_, front.sent - std::chrono::microseconds(100)) +
           std::chrono::duration_cast<Clock::duration>(Seconds(1 / rate));
    std::memcpy(bytes_.data(), &front, sizeof front);
    std::memcpy(&bytes_[datagram_size - 8], &front.number, 8);
    require(::send(socket_, bytes_.data(), bytes_.size(), 0) == datagram_size, "cannot send");
  }

 private:
  const int socket_ = ::socket(AF_INET, SOCK_DGRAM, 0);
  std::array<std::byte, datagram_size> bytes_{};
  std::uint64_t number_ = 0;
  Clock::time_point due_{};
};

void send_datagrams(const Job& job) {
  job.pin(0);
  clockid_t clock{};
  require(::clock_getcpuclockid(static_cast<pid_t>(job.number("pid")), &clock) == 0, "no receiver");
  const auto cpu_when_settled = [&] {
    std::this_thread::sleep_for(std::chrono::milliseconds(70));
    timespec time{};
    require(::clock_gettime(clock, &time) == 0, "the receiver has gone");
    return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_nsec) / 1e9;
  };

  Board board(job.number("port"));
  // The first waits for Tailrace's window, and opens its link.
  board.send(1e5);
  cpu_when_settled();
  for (std::uint64_t sent = 1; sent < warm_up_datagrams; ++sent) board.send(1e5);

  const double cpu_before = cpu_when_settled();
  const auto rate = static_cast<double>(job.number("rate"));
  const Clock::time_point start = Clock::now();
  const Clock::time_point end = start + std::chrono::milliseconds(job.number("milliseconds"));
  std::size_t sent = 0;
  for (; sent % 64 != 0 || Clock::now() < end; ++sent) board.send(rate);
  const double seconds = Seconds(Clock::now() - start).count();
  std::printf("figure sent %zu\nfigure seconds %g\nfigure cpu %g\n", sent, seconds,
              cpu_when_settled() - cpu_before);
}

}  // namespace

int main(int argc, char** argv) { return run(argc, argv, send_datagrams); }
