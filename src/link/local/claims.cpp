#include "link/local/claims.hpp"

#include <algorithm>

namespace tailrace::detail {

void pack_ranges(std::vector<Range>& ranges) {
  constexpr std::size_t most = 4096;
  static_assert(sizeof(Claim) + most * sizeof(Range) <= os::packet_byte_limit);
  std::sort(ranges.begin(), ranges.end(), [](Range a, Range b) { return a.begin < b.begin; });
  for (std::uint64_t gap = 0; gap == 0 || ranges.size() > most; gap = gap * 2 + 64) {
    std::size_t kept = 0;
    for (const Range range : ranges) {
      if (kept > 0 && range.begin - std::min(range.begin, gap) <= ranges[kept - 1].end) {
        ranges[kept - 1].end = std::max(ranges[kept - 1].end, range.end);
      } else {
        ranges[kept++] = range;
      }
    }
    ranges.resize(kept);
  }
}

Claims::Claims(os::Fd whole, const Task& task) : task_(task) {
  task_.watch(whole);
  entries_.push_back({.socket = std::move(whole), .watched = true});
}

void Claims::read() {
  os::Packet packet;
  for (auto entry = entries_.begin(); entry != entries_.end();) {
    if (!entry->watched) task_.watch(entry->socket);
    entry->watched = true;
    // A claim is queued ahead of the end-of-file of the lease that it replaces, so its bytes are
    // never uncovered in between.
    const os::Io outcome = os::receive_packet(entry->socket, packet);
    if (outcome == os::Io::done) {
      add(packet);
    } else if (outcome == os::Io::hung_up) {
      entry = entries_.erase(entry);
    } else {
      if (outcome == os::Io::no_descriptors) task_.schedule(std::chrono::milliseconds(50));
      ++entry;
    }
  }
}

void Claims::add(os::Packet& packet) {
  // Anything else is a faulty holder's noise, and its lease stays as it was.
  if (packet.descriptors.size() != 1 || packet.bytes.size() < sizeof(Claim)) return;
  Entry entry{.socket = std::move(packet.descriptors[0]),
              .everything = false,
              .segment = record_of<Claim>(packet).segment,
              .ranges = items_of<Claim, Range>(packet)};
  if (!os::is_own_user(entry.socket)) return;
  pack_ranges(entry.ranges);
  entries_.push_back(std::move(entry));
}

bool Claims::cover(std::uint64_t segment, Range range) const {
  return std::any_of(entries_.begin(), entries_.end(), [&](const Entry& entry) {
    if (entry.everything) return true;
    if (entry.segment != segment) return false;
    const auto first = std::partition_point(entry.ranges.begin(), entry.ranges.end(),
                                            [&](Range held) { return held.end <= range.begin; });
    return first != entry.ranges.end() && first->begin < range.end;
  });
}

}  // namespace tailrace::detail
