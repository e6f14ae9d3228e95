#include "cluster/channel_counters.hpp"

#include <algorithm>
#include <bit>
#include <chrono>
#include <cstring>

namespace tailrace::detail {
namespace {

constexpr std::size_t channel_counter_count = sizeof(ChannelCounters) / sizeof(Counter);

std::int64_t wall_clock_ns() {
  return std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count();
}

}  // namespace

std::size_t LatencyScale::bucket_of(std::uint64_t nanoseconds) noexcept {
  if (nanoseconds < floor_of(1)) return 0;
  const std::size_t octave = std::bit_width(nanoseconds) - 1;
  const std::size_t step = (nanoseconds >> (octave - 2)) % steps;
  return std::min(1 + (octave - first_octave) * steps + step, buckets - 1);
}

std::uint64_t LatencyScale::floor_of(std::size_t bucket) noexcept {
  if (bucket == 0) return 0;
  return (steps + (bucket - 1) % steps) << (first_octave - 2 + (bucket - 1) / steps);
}

std::vector<std::uint64_t> ChannelCounters::values() const {
  ChannelCounters settled = *this;
  settled.blocked_ns.stop(Clock::now());
  std::vector<std::uint64_t> all(channel_counter_count);
  for (std::size_t at = 0; at < all.size(); ++at)
    all[at] = reinterpret_cast<const Counter*>(&settled)[at].get();
  while (!all.empty() && all.back() == 0) all.pop_back();
  return all;
}

void ChannelCounters::assign(const std::vector<std::uint64_t>& values) noexcept {
  for (std::size_t at = 0; at < channel_counter_count; ++at)
    reinterpret_cast<Counter*>(this)[at].set(at < values.size() ? values[at] : 0);
}

void mark_as_timed(Message& message, bool each_part) {
  const std::int64_t now = wall_clock_ns();
  const std::span<Part> parts(message.begin(), each_part ? message.size() : 1);
  const auto has_room = [](const Part& part) {
    return part.header.user.view().size() + sizeof now <= UserBytes::limit;
  };
  if (!std::ranges::all_of(parts, has_room)) return;
  for (Part& part : parts) {
    const std::span<const std::byte> user = part.header.user.view();
    std::array<std::byte, UserBytes::limit> bytes{};
    std::ranges::copy(user, bytes.begin());
    std::memcpy(bytes.data() + user.size(), &now, sizeof now);
    part.header.user = UserBytes({bytes.data(), user.size() + sizeof now});
    part.header.flags |= timed_flag;
  }
}

void count_timed(Message& message, ChannelCounters& counters) {
  std::int64_t sent = 0;
  for (Part& part : message) {
    const std::span<const std::byte> user = part.header.user.view();
    if ((part.header.flags & timed_flag) == 0 || user.size() < sizeof sent) continue;
    std::memcpy(&sent, user.last(sizeof sent).data(), sizeof sent);
    part.header.user = UserBytes(user.first(user.size() - sizeof sent));
    part.header.flags &= ~timed_flag;
  }
  if (sent <= 0) return;
  const std::int64_t latency = wall_clock_ns() - sent;
  if (latency < 0) return counters.early.add();
  counters.latency_ns.add(latency);
  counters.latencies.at(LatencyScale::bucket_of(latency)).add();
}

void Absences::add(std::uint32_t source) noexcept {
  const std::uint64_t key = std::uint64_t{source} + 1;
  for (std::size_t tries = 0; tries < slots_.size(); ++tries) {
    Slot& slot = slots_[(key + tries) % slots_.size()];
    if (slot.source.get() == 0) slot.source.set(key);
    if (slot.source.get() == key) return slot.frames.add();
  }
  others_.add();
}

std::map<std::uint64_t, std::uint64_t> Absences::by_source() const {
  std::map<std::uint64_t, std::uint64_t> frames;
  for (const Slot& slot : slots_) {
    if (const std::uint64_t key = slot.source.get(); key != 0) frames[key - 1] = slot.frames.get();
  }
  if (others_.get() != 0) frames[others] = others_.get();
  return frames;
}

}  // namespace tailrace::detail
