#pragma once

#include <arpa/inet.h>
#include <netinet/in.h>

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <span>
#include <vector>

#include "common/job.hpp"

namespace bench {

inline constexpr std::size_t datagram_size = 8192;
/// They go slowly, and are not timed.
inline constexpr std::uint64_t warm_up_datagrams = 4096;

/// The front of each datagram. Its number is also its last eight bytes.
struct Front {
  std::uint64_t number = 0;
  Clock::time_point sent{};
};

inline sockaddr_in loopback_at(std::size_t port) {
  return {AF_INET, htons(static_cast<std::uint16_t>(port)), {htonl(INADDR_LOOPBACK)}, {}};
}

/// Checks what a receiver gets.
class Tally {
 public:
  explicit Tally(bool timed) : delays_(timed ? 1U << 21U : 0) {}

  void add(std::span<const std::byte> datagram) {
    Front front;
    require(datagram.size() == datagram_size, "a datagram has the wrong size");
    std::memcpy(&front, datagram.data(), sizeof front);
    require(std::memcmp(&front.number, datagram.last(8).data(), 8) == 0, "a datagram is torn");
    require(front.number >= next_, "a datagram is out of order");
    next_ = front.number + 1;
    if (front.number < warm_up_datagrams) return;
    if (count_ < delays_.size()) delays_[count_] = Seconds(Clock::now() - front.sent).count();
    ++count_;
  }

  void print() {
    delays_.resize(std::min<std::size_t>(delays_.size(), count_));
    std::ranges::sort(delays_);
    std::printf("figure received %zu\n", count_);
    if (delays_.empty()) return;
    std::printf("figure median %g\nfigure p999 %g\nfigure worst %g\n", delays_[delays_.size() / 2],
                delays_[delays_.size() * 999 / 1000], delays_.back());
  }

 private:
  std::vector<double> delays_;
  std::uint64_t next_ = 0;
  std::size_t count_ = 0;
};

}  // namespace bench
