#include "formats/frame_list.hpp"

namespace tailrace::formats {

FrameList::FrameList(RecordingSet& files) {
  for (RecordedMessage message; files.next(message);) {
    for (const RecordedPart& part : message.parts) {
      const Header& header = part.header;
      items_.add({header.frame, header.source, header.index, header.flags, header.last ? 1U : 0U,
                  part.decoded_size, part.stored_size});
    }
  }
  items_.finish();
}

bool FrameList::next(FrameSummary& summary) {
  if (items_.front() == nullptr) return false;
  summary = {};
  summary.frame = items_.front()->frame;
  while (items_.front() != nullptr && items_.front()->frame == summary.frame) add_share(summary);
  return true;
}

void FrameList::add_share(FrameSummary& summary) {
  const std::uint32_t source = items_.front()->source;
  bool expected = false;
  bool whole = false;
  bool late = false;
  std::uint64_t in_a_row = 0;
  for (const Item* item = items_.front();
       item != nullptr && item->frame == summary.frame && item->source == source;
       items_.pop(), item = items_.front()) {
    summary.bytes += item->decoded_size;
    summary.stored_bytes += item->stored_size;
    if ((item->flags & flag::missing) != 0) {
      expected = true;
    } else if ((item->flags & flag::late) != 0) {
      late = true;
    } else {
      expected = true;
      if (item->index == in_a_row) ++in_a_row;
      whole |= item->last != 0 && item->index < in_a_row;
    }
  }
  // A whole share outweighs a mark: after a crash, a frame that went incomplete may be built again.
  if (expected) (whole ? summary.sources : summary.missing).push_back(source);
  if (late) summary.late.push_back(source);
}

}  // namespace tailrace::formats
