#include "stock/live/share_cutter.hpp"

#include <utility>

namespace tailrace::stock::live {
namespace {

bool has_fixed_indexes(const formats::Layout& layout, const Numbering& numbering) {
  if (!numbering.ordered() || !numbering.ends_known()) return false;
  if (layout.frame_length == 1) return true;
  return !numbering.lossless && numbering.count != 0 &&
         layout.frame_length < Numbering::place_limit / numbering.count;
}

}  // namespace

ShareCutter::ShareCutter(const formats::Layout& layout, const Numbering& numbering, Outlet& outlet)
    : layout_(layout),
      numbering_(numbering),
      outlet_(outlet),
      strict_(numbering.ends_known() && !numbering.lossless),
      fixed_(has_fixed_indexes(layout, numbering)) {
  cut_windows_if_needed();
}

ShareCutter::Position ShareCutter::position_of(std::uint64_t stamp) const noexcept {
  const std::uint64_t since = stamp - layout_.first_frame;
  if (layout_.frame_length == 1) return {since, 0};
  return {since / layout_.frame_length, since % layout_.frame_length};
}

void ShareCutter::add(Share& share, Arrival&& record) {
  if (windows_) return add_to_windows(*windows_, share, std::move(record));
  const Position at = position_of(record.stamp);
  if (fixed_) return send_fixed(share, std::move(record), at);
  if (share.begun && at.frame == share.frame && !share.open) {
    outlet_.note(Mishap::late, share.source, record.stamp, 1);
    return add_late(share, std::move(record), true);
  }
  if (!share.begun || at.frame != share.frame) {
    close(share);
    share.frame = at.frame;
    share.next_index = 0;
    share.holed = false;
  }
  std::uint32_t index = share.next_index + (follows(share, record, at) ? 0 : 1);
  // After a jump back into a frame, parts from before the jump could fill a hole in its indexes.
  share.holed |= strict_ && layout_.frame_length > 1 && index != share.next_index;
  if (layout_.frame_length == 1) index = record.place;
  share.begun = share.open = true;
  share.stamp = record.stamp;
  share.place = record.place;
  share.ended = record.ends;
  const bool last = record.ends && at.unit + 1 == layout_.frame_length && !share.holed;
  append(share, std::move(record), index, last);
}

/// Whether nothing is known to be missing before this record.
bool ShareCutter::follows(const Share& share, const Arrival& record, Position at) const noexcept {
  if (share.open && record.stamp == share.stamp) return record.place == share.place + 1;
  if (record.place != 0) return false;
  if (!strict_) return true;
  return share.open ? share.ended && record.stamp == share.stamp + 1 : at.unit == 0;
}

void ShareCutter::append(Share& share, Arrival&& record, std::uint32_t index, bool last) {
  give_up_kept(share);
  share.next_index = index + 1;
  share.open = !last;
  Header header{.source = share.source,
                .frame = share.frame,
                .index = index,
                .last = last,
                .user = std::move(record.user)};
  if (last || strict_) return outlet_.pass_on(std::move(header), std::move(record.payload));
  share.kept = {std::move(header), std::move(record.payload)};
}

void ShareCutter::send_fixed(const Share& share, Arrival&& record, Position at) {
  outlet_.pass_on({.source = share.source,
                   .frame = at.frame,
                   .index = static_cast<std::uint32_t>(at.unit * numbering_.count + record.place),
                   .last = record.ends && at.unit + 1 == layout_.frame_length,
                   .user = std::move(record.user)},
                  std::move(record.payload));
}

void ShareCutter::add_late(Share& share, Arrival&& record, bool surplus) {
  if (windows_ && !surplus) {
    return windows_->add(share.source, record.stamp, std::move(record.payload), record.user);
  }
  const Position at = position_of(record.stamp);
  if (!surplus && (fixed_ || (numbering_.ordered() && layout_.frame_length == 1))) {
    return send_fixed(share, std::move(record), at);
  }
  if (!windows_ && share.open && at.frame == share.frame && !strict_ && !numbering_.ordered()) {
    return append(share, std::move(record), share.next_index, false);
  }
  outlet_.pass_on({.source = share.source,
                   .frame = at.frame,
                   .index = Numbering::place_limit | share.late_parts++,
                   .last = false,
                   .flags = flag::late,
                   .user = std::move(record.user)},
                  std::move(record.payload));
}

void ShareCutter::close(Share& share) {
  if (windows_) return close_windows(*windows_, share);
  if (!std::exchange(share.open, false) || strict_) return;
  if (!share.kept) {
    share.kept = {{.source = share.source, .frame = share.frame, .index = share.next_index}, {}};
  }
  share.kept->header.last = true;
  give_up_kept(share);
}

void ShareCutter::give_up_kept(Share& share) {
  if (!share.kept) return;
  Part part = std::move(*share.kept);
  share.kept.reset();
  outlet_.pass_on(std::move(part.header), std::move(part.payload));
}

}  // namespace tailrace::stock::live
