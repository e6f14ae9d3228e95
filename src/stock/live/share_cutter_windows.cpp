// The half of a ShareCutter for frames that overlap, or in which most ids have no record. No record
// ends such a share: the source's clock does, by passing it.

#include <utility>

#include "stock/live/share_cutter.hpp"

namespace tailrace::stock::live {

void ShareCutter::cut_windows_if_needed() {
  if (layout_.overlap == 0 && (!numbering_.sparse || layout_.frame_length == 1)) return;
  const auto send = [this](Message& message) {
    outlet_.pass_on(std::move(message[0].header), std::move(message[0].payload));
  };
  // Stamps come widened and offset, and it is for the reorderer to say that they have jumped back.
  windows_.emplace(detail::WindowTerms{.first_frame = layout_.first_frame,
                                       .frame_length = layout_.frame_length,
                                       .overlap = layout_.overlap},
                   detail::SourceTerms{.max_jump = ~std::uint64_t{0}},
                   detail::Cutter::Out{send, [](std::uint32_t, std::uint64_t) {}});
}

void ShareCutter::add_to_windows(detail::Cutter& windows, Share& share, Arrival&& record) {
  if (!share.begun) windows.forget(share.source);
  const std::uint64_t stamp = record.stamp;
  const bool same_unit = share.begun && stamp == share.stamp;
  const std::uint64_t next_unit = share.begun ? share.stamp + 1 : layout_.first_frame;
  const auto mark_losses = [&] {
    if (record.place != (same_unit ? share.place + 1 : 0)) windows.lack(share.source, stamp, stamp);
    if (same_unit || !strict_) return;
    if (share.begun && !share.ended) windows.lack(share.source, share.stamp, share.stamp);
    if (!numbering_.sparse && next_unit < stamp) windows.lack(share.source, next_unit, stamp - 1);
  };
  // In the shares that this record ends, and then in those that it begins.
  mark_losses();
  windows.add(share.source, stamp, std::move(record.payload), record.user);
  mark_losses();
  share.begun = share.open = true;
  share.stamp = stamp;
  share.place = record.place;
  share.ended = record.ends;
}

void ShareCutter::close_windows(detail::Cutter& windows, Share& share) const {
  if (!std::exchange(share.open, false)) return;
  if (strict_ && !share.ended) windows.lack(share.source, share.stamp, share.stamp);
  if (strict_ && !numbering_.sparse) windows.lack(share.source, share.stamp + 1, ~std::uint64_t{0});
  windows.end(share.source);
}

}  // namespace tailrace::stock::live
