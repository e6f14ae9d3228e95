#include "device/cutter.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <tailrace/error.hpp>

#include "device/timeline.hpp"

namespace tailrace::detail {

Cutter::Cutter(WindowTerms windows, const SourceTerms& terms, Out out)
    : windows_(std::move(windows)),
      longest_step_back_(terms.max_jump != 0 ? terms.max_jump : Timeline::usual_step_back),
      out_(std::move(out)) {}

/// A stamp is the value nearest to the latest of any source, so one may be silent for many wraps.
/// But one that is in step with itself, and not with the others, stays so.
std::uint64_t Cutter::widen(std::uint64_t stamp, const Strand* strand) {
  if (windows_.stamp_bits > widest_wrapping_stamp) return stamp;
  const std::uint64_t range = std::uint64_t{1} << windows_.stamp_bits;
  stamp &= range - 1;
  const auto nearest = [&](std::uint64_t from) {
    const std::uint64_t ahead = from + ((stamp - from) & (range - 1));
    return ahead - from > range / 2 && ahead >= range ? ahead - range : ahead;
  };
  if (!latest_) return stamp < windows_.first_frame ? nearest(windows_.first_frame) : stamp;
  const std::uint64_t by_others = nearest(*latest_);
  if (strand == nullptr || frames_between(by_others, *latest_) <= range / 16) return by_others;
  return nearest(strand->stamp);
}

Window Cutter::window_of(std::uint64_t stamp) const noexcept {
  return Window::at(stamp - std::min(stamp, windows_.first_frame), windows_.frame_length,
                    windows_.overlap);
}

void Cutter::add(std::uint32_t source, std::uint64_t stamp, Buffer record, const UserBytes& user) {
  const auto known = strands_.find(source);
  if (known == strands_.end() && strands_.size() == Message::part_limit) {
    throw Error(fmt::format("send_stamped() was given more than {} sources", Message::part_limit));
  }
  stamp = offset_stamp(stamp, windows_.stamp_bits, windows_.offsets, source);
  stamp = widen(stamp, known == strands_.end() ? nullptr : &known->second);
  Strand& strand = known == strands_.end() ? strands_[source] : known->second;
  latest_ = strand.stamp = stamp;

  const Window window = window_of(stamp);
  const std::uint64_t lowest = window.lowest();
  const bool jumps_back = lowest < strand.lowest && strand.lowest - lowest > longest_step_back_;
  if (lowest > strand.lowest || jumps_back) {
    end_shares(source, strand, jumps_back ? ~std::uint64_t{0} : lowest);
    strand.lowest = lowest;
    out_.pass(source, lowest);
  }
  if (record.empty()) return;
  const auto header = [&](std::uint64_t frame) {
    return Header{.source = source,
                  .frame = frame,
                  .last = false,
                  .flags = frame == window.frame ? 0 : flag::overlap,
                  .user = user};
  };
  if (window.also_previous || window.also_next) put(strand, header(lowest), record.share());
  put(strand, header(window.highest()), std::move(record));
}

void Cutter::put(Strand& strand, Header header, Buffer record) {
  const std::uint64_t frame = header.frame;
  if (frame < strand.lowest) {
    if (header.flags != 0) return;
    // Its share has ended, but its index must still be its own.
    header.index = ~(late_parts_++ % first_late_index);
    header.flags = flag::late;
  } else {
    auto share = std::ranges::lower_bound(strand.open, frame, {}, &OpenShare::frame);
    if (share == strand.open.end() || share->frame != frame) {
      share = strand.open.insert(share, {frame});
    }
    header.index = share->parts++;
  }
  Message message(std::move(header), std::move(record));
  out_.send(message);
}

void Cutter::end_shares(std::uint32_t source, Strand& strand, std::uint64_t below) {
  while (!strand.open.empty() && strand.open.front().frame <= below - 1) {
    const OpenShare share = strand.open.front();
    strand.open.erase(strand.open.begin());
    strand.lowest = std::max(strand.lowest, share.frame + 1);
    Message end({.source = source, .frame = share.frame, .index = share.parts}, {});
    out_.send(end);
  }
}

void Cutter::lack(std::uint32_t source, std::uint64_t first, std::uint64_t last) {
  const auto known = strands_.find(source);
  if (known == strands_.end()) return;
  for (OpenShare& share : known->second.open) {
    if (window_of(first).lowest() <= share.frame && share.frame <= window_of(last).highest())
      ++share.parts;
  }
}

void Cutter::end(std::uint32_t source) {
  const auto known = strands_.find(source);
  if (known != strands_.end()) end_shares(source, known->second, ~std::uint64_t{0});
}

void Cutter::flush() {
  for (auto& [source, strand] : strands_) end_shares(source, strand, ~std::uint64_t{0});
}

}  // namespace tailrace::detail
