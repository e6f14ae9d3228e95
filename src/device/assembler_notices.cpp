// The half of an Assembler that deals with shares which will not come.

#include <algorithm>
#include <iterator>

#include "device/assembler.hpp"

namespace tailrace::detail {

std::optional<std::size_t> Assembler::index_of(std::uint32_t source) const noexcept {
  const auto listed = std::ranges::lower_bound(sources_, source);
  if (listed == sources_.end() || *listed != source) return std::nullopt;
  return listed - sources_.begin();
}

void Assembler::hear(const Notice& notice) {
  if (notice.kind == Notice::Kind::drop) {
    dropped_ += drops_.add(notice.first, notice.last, notice.count);
    discard(notice.first, notice.last);
    return drops_.prune(horizon(), remembered_frames / 2);
  }
  const std::optional<std::size_t> index = index_of(notice.source);
  if (!index) return;
  hearsay_.resize(sources_.size());
  Spans& gaps = hearsay_[*index].gaps;
  gaps.add(notice.first, notice.last, 0);
  presume(*index, notice.first, notice.last, Presumed::empty);
  gaps.prune(horizon(), std::clamp<std::size_t>(2 * remembered_frames / sources_.size(), 16, 8192));
}

void Assembler::retract_gaps(std::size_t index, std::uint64_t frame) {
  if (hearsay_.empty()) return;
  hearsay_[index].gaps.erase_from(frame);
  for (auto open = open_.lower_bound(frame); open != open_.end(); ++open) {
    Share& share = open->second.shares[index];
    if (share.presumed != Presumed::empty) continue;
    share = {};
    ++open->second.unsettled;
  }
}

/// No source that matters is far below this frame.
std::uint64_t Assembler::horizon() const noexcept {
  return open_.empty() ? ~std::uint64_t{0} : lowest();
}

void Assembler::set_absent(std::uint32_t source, bool absent) {
  const std::optional<std::size_t> index = index_of(source);
  if (!index || (hearsay_.empty() && !absent)) return;
  hearsay_.resize(sources_.size());
  if (std::exchange(hearsay_[*index].absent, absent) || !absent) return;
  hearsay_[*index].gaps = {};
  presume(*index, 0, ~std::uint64_t{0}, Presumed::missing);
}

void Assembler::presume_all(Frame& frame, std::uint64_t id) {
  for (std::size_t i = 0; i < sources_.size(); ++i) {
    const Hearsay& said = hearsay_[i];
    if (!said.absent && !said.gaps.contains(id)) continue;
    frame.shares[i].settled = true;
    frame.shares[i].presumed = said.absent ? Presumed::missing : Presumed::empty;
    --frame.unsettled;
  }
}

void Assembler::presume(std::size_t source, std::uint64_t first, std::uint64_t last,
                        Presumed what) {
  for (auto next = open_.lower_bound(first); next != open_.end() && next->first <= last;) {
    const auto open = next++;
    Share& share = open->second.shares[source];
    if (share.settled || (share.heard && what == Presumed::empty)) continue;
    share.settled = true;
    share.presumed = what;
    if (--open->second.unsettled == 0) close(open);
  }
}

void Assembler::discard(std::uint64_t first, std::uint64_t last) {
  for (auto open = open_.lower_bound(first); open != open_.end() && open->first <= last;) {
    payload_bytes_ -= open->second.payload_bytes;
    own_bytes_ -= open->second.own_bytes;
    held_messages_ -= open->second.messages;
    open = open_.erase(open);
  }
}

void Assembler::forget_from(std::uint64_t frame) {
  closed_.erase(closed_.lower_bound(frame), closed_.end());
  if (forgotten_below_ > frame) forgotten_below_ = 0;
}

void Assembler::hand_over(Assembler& to) {
  for (; !output_.empty(); output_.pop_front()) {
    held_messages_ -= output_.front().second;
    to.held_messages_ += output_.front().second;
    to.output_.push_back(std::move(output_.front()));
  }
  const FrameStats counts = std::exchange(stats_, {});
  to.stats_.complete += counts.complete;
  to.stats_.incomplete += counts.incomplete;
  to.stats_.late_parts += counts.late_parts;
  to.stats_.unexpected_parts += counts.unexpected_parts;
  to.stats_.repeats += counts.repeats;
  if (!to.overfilled_by_) to.overfilled_by_ = overfilled_by_;
  to.dropped_ += std::exchange(dropped_, 0);
}

std::vector<std::uint64_t> Assembler::open_frames() const {
  std::vector<std::uint64_t> frames;
  frames.reserve(open_.size());
  for (const auto& [id, frame] : open_) frames.push_back(id);
  return frames;
}

}  // namespace tailrace::detail
