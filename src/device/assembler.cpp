#include "device/assembler.hpp"

#include <algorithm>
#include <tuple>

#include "device/windows.hpp"
#include "message/access.hpp"

namespace tailrace::detail {
namespace {

std::vector<std::uint32_t> sorted_once(std::vector<std::uint32_t> sources) {
  std::sort(sources.begin(), sources.end());
  sources.erase(std::unique(sources.begin(), sources.end()), sources.end());
  if (sources.empty()) throw Error("a frame builder needs at least one source to wait for");
  return sources;
}

/// A source's marker goes after its parts.
bool part_before(const Part& a, const Part& b) {
  const auto key = [](const Header& header) {
    return std::tuple(header.source, header.flags & flag::missing, header.index);
  };
  return key(a.header) < key(b.header);
}

}  // namespace

/// The receipts of all that went into a frame. A repeat that comes while the frame is on its way
/// joins them: acknowledged sooner, it would be lost if this process then died.
class Assembler::Bundle final : public Receipt {
 public:
  Receipts receipts;
};

Assembler::Assembler(std::vector<std::uint32_t> sources)
    : sources_(sorted_once(std::move(sources))) {}

void Assembler::sort(Message message, bool may_repeat) {
  Receipts receipts;
  if (MessageAccess::has_receipts(message)) receipts.swap(MessageAccess::receipts(message));
  fresh_.clear();
  touched_.clear();
  Message late;
  for (Part& part : message) {
    const std::uint64_t id = part.header.frame;
    if (!drops_.empty() && drops_.contains(id)) continue;
    const auto open = (part.header.flags & flag::late) == 0 ? find_or_open(id) : open_.end();
    if (open == open_.end()) {
      if (may_repeat && absorb_repeat(part.header, receipts)) continue;
      part.header.flags |= flag::late;
      late.add(std::move(part.header), std::move(part.payload));
      continue;
    }
    Frame& frame = open->second;
    if (touched_.empty() || touched_.back() != id) {
      frame.messages += touched_.empty() ? 1 : 0;
      frame.receipts.insert(frame.receipts.end(), receipts.begin(), receipts.end());
      touched_.push_back(id);
    }
    if (!is_new(frame, part.header) && may_repeat) {
      ++stats_.repeats;
    } else if (frame.parts.size() + frame.to_mark < Message::part_limit) {
      keep(frame, std::move(part));
    } else {
      overfilled_by_ = overfilled_by_.value_or(part.header.source);
      close(open);
      part.header.flags |= flag::late;
      late.add(std::move(part.header), std::move(part.payload));
    }
  }
  held_messages_ += touched_.empty() && late.empty() ? 0 : 1;
  // Only now, so that a part from an unlisted source stays with the rest of its message.
  for (const std::uint64_t id : touched_) {
    const auto open = open_.find(id);
    if (open != open_.end() && open->second.unsettled == 0) close(open);
  }
  if (late.empty()) return;
  stats_.late_parts += late.size();
  if (!receipts.empty()) MessageAccess::receipts(late) = std::move(receipts);
  output_.emplace_back(std::move(late), touched_.empty() ? 1 : 0);
}

Assembler::Open::iterator Assembler::find_or_open(std::uint64_t frame) {
  const auto open = open_.lower_bound(frame);
  if (open != open_.end() && open->first == frame) return open;
  const bool newest = closed_.empty() || frame > closed_.rbegin()->first;
  if (!newest && (frame < forgotten_below_ || closed_.contains(frame))) return open_.end();
  if (spare_) spare_.key() = frame;
  const auto made = spare_ ? open_.insert(open, std::move(spare_)) : open_.try_emplace(open, frame);
  made->second.shares.assign(sources_.size(), Share{});
  made->second.unsettled = made->second.to_mark = sources_.size();
  made->second.own_bytes = sizeof(Frame) + sources_.size() * sizeof(Share);
  own_bytes_ += made->second.own_bytes;
  if (!hearsay_.empty()) presume_all(made->second, frame);
  fresh_.push_back(frame);
  return made;
}

bool Assembler::is_new(Frame& frame, const Header& header) {
  const auto listed = std::lower_bound(sources_.begin(), sources_.end(), header.source);
  const bool marker = (header.flags & flag::missing) != 0;
  const auto marks_it = [&](const Part& part) {
    return (part.header.flags & flag::missing) != 0 && part.header.source == header.source;
  };
  if (marker && std::any_of(frame.parts.begin(), frame.parts.end(), marks_it)) return false;
  frame.declared_incomplete |= marker;
  if (listed == sources_.end() || *listed != header.source) {
    const bool fresh = marker || frame.strays.emplace(header.source, header.index).second;
    stats_.unexpected_parts += fresh && !marker ? 1 : 0;
    return fresh;
  }
  Share& share = frame.shares[listed - sources_.begin()];
  share.heard = true;
  if (std::exchange(share.presumed, Presumed::nothing) != Presumed::nothing) {
    share.settled = false;
    ++frame.unsettled;
  }
  if (!marker) {
    if (header.index < share.next) return false;
    if (header.index > share.next) {
      if (!frame.strays.emplace(header.source, header.index).second) return false;
    } else {
      do {
        ++share.next;
      } while (!frame.strays.empty() && frame.strays.erase({header.source, share.next}) != 0);
    }
    if (header.last) share.length = std::uint64_t{header.index} + 1;
  }
  const bool whole = share.length != 0 && share.next >= share.length;
  if ((marker || whole) && !std::exchange(share.settled, true)) {
    --frame.unsettled;
    --frame.to_mark;
  }
  return true;
}

void Assembler::keep(Frame& frame, Part part) {
  constexpr std::size_t bytes_a_part = sizeof(Part) + 128;  // Its block, inline or borrowed.
  frame.payload_bytes += part.payload.size();
  payload_bytes_ += part.payload.size();
  frame.own_bytes += bytes_a_part;
  own_bytes_ += bytes_a_part;
  frame.parts.push_back(std::move(part));
}

bool Assembler::absorb_repeat(const Header& header, const Receipts& receipts) {
  const auto closed = closed_.find(header.frame);
  const std::optional<std::size_t> index = index_of(header.source);
  if (closed == closed_.end() || !closed->second.complete || !index) return false;
  // A share that a clock has ended, or that was taken to be empty, may have more to come.
  const bool left_late = (header.flags & flag::late) != 0 && header.index >= first_late_index;
  if (left_late || (closed->second.presumed >> (*index % 64) & 1U) != 0) return false;
  if (const auto bundle = closed->second.receipts.lock()) {
    bundle->receipts.insert(bundle->receipts.end(), receipts.begin(), receipts.end());
  }
  ++stats_.repeats;
  return true;
}

void Assembler::close(Open::iterator open) {
  const std::uint64_t id = open->first;
  Frame& frame = open->second;
  std::uint64_t presumed = 0;
  for (std::size_t i = 0; i < sources_.size() && frame.to_mark != 0; ++i) {
    const Share& share = frame.shares[i];
    if (share.settled && share.presumed == Presumed::nothing) continue;
    const std::uint32_t flags = share.presumed == Presumed::empty ? 0 : flag::missing;
    frame.declared_incomplete |= flags != 0;
    presumed |= std::uint64_t{1} << (i % 64);
    frame.parts.push_back({{.source = sources_[i], .frame = id, .flags = flags}, {}});
  }
  if (!std::is_sorted(frame.parts.begin(), frame.parts.end(), part_before)) {
    std::stable_sort(frame.parts.begin(), frame.parts.end(), part_before);
  }
  Message whole;
  for (Part& part : frame.parts) {
    part.header.flags |= flag::built;
    whole.add(std::move(part.header), std::move(part.payload));
  }
  Closed closed{frame.unsettled == 0 && !frame.declared_incomplete, presumed, {}};
  if (!frame.receipts.empty()) {
    const auto bundle = std::make_shared<Bundle>();
    bundle->receipts.swap(frame.receipts);
    closed.receipts = bundle;
    MessageAccess::receipts(whole).push_back(bundle);
  }
  ++(closed.complete ? stats_.complete : stats_.incomplete);
  remember(id, std::move(closed));
  output_.emplace_back(std::move(whole), std::exchange(frame.messages, 0));

  payload_bytes_ -= std::exchange(frame.payload_bytes, 0);
  own_bytes_ -= frame.own_bytes;
  frame.parts.clear();
  frame.strays.clear();
  frame.declared_incomplete = false;
  spare_ = open_.extract(open);
}

void Assembler::remember(std::uint64_t frame, Closed closed) {
  if (closed_.size() < remembered_frames) {
    closed_.emplace_hint(closed_.end(), frame, std::move(closed));
    return;
  }
  auto oldest = closed_.extract(closed_.begin());
  forgotten_below_ = std::max(forgotten_below_, oldest.key() + 1);
  oldest.key() = frame;
  oldest.mapped() = std::move(closed);
  closed_.insert(closed_.end(), std::move(oldest));
}

Message Assembler::pop() {
  Message message = std::move(output_.front().first);
  held_messages_ -= output_.front().second;
  output_.pop_front();
  return message;
}

void Assembler::awaited(std::uint64_t frame, std::vector<std::uint32_t>& sources) const {
  sources.clear();
  const std::vector<Share>& shares = open_.at(frame).shares;
  for (std::size_t i = 0; i < shares.size(); ++i) {
    if (!shares[i].settled) sources.push_back(sources_[i]);
  }
}

}  // namespace tailrace::detail
