#include "channel/owed_notices.hpp"

#include <algorithm>

namespace tailrace::detail {

void OwedNotices::add(const Notice& notice) {
  const bool full = notices_.size() >= limit;
  const bool drop = notice.kind == Notice::Kind::drop;
  if (notice.kind == Notice::Kind::jump) {
    if (full) return;
    latest_.erase({notice.source, Notice::Kind::gap});
    latest_.erase({notice.source, Notice::Kind::drop});
    return notices_.push_back(notice);
  }
  // The first needs no index, and while there is room on the link it is the only one.
  if (notices_.empty()) return notices_.push_back(notice);
  if (notices_.size() == 1) latest_[{notices_[0].source, notices_[0].kind}] = 0;

  if (const auto found = latest_.find({notice.source, notice.kind}); found != latest_.end()) {
    Notice& known = notices_[found->second];
    if ((notice.first > known.last && notice.first - known.last == 1) || (full && drop)) {
      known.first = std::min(known.first, notice.first);
      known.last = std::max(known.last, notice.last);
      if (drop)
        known.count = std::min(known.count + notice.count - 1, known.last - known.first) + 1;
      return;
    }
  }
  if (full && !drop) return;
  latest_[{notice.source, notice.kind}] = notices_.size();
  notices_.push_back(notice);
}

std::size_t OwedNotices::move_to(std::deque<Message>& queue) {
  constexpr std::size_t parts_a_message = 32;
  std::size_t bytes = 0;
  for (std::size_t at = 0; at < notices_.size(); at += parts_a_message) {
    Message& message = queue.emplace_back();
    const std::size_t end = std::min(at + parts_a_message, notices_.size());
    for (std::size_t index = at; index < end; ++index) add_notice(message, notices_[index]);
    bytes += message.payload_bytes();
  }
  notices_.clear();
  latest_.clear();
  return bytes;
}

void ToldNotices::add(const Notice& notice) {
  constexpr std::size_t remembered = 16384;
  if (notice.kind != Notice::Kind::jump) {
    if (latest_.size() == remembered) latest_.pop_front();
    latest_.push_back(notice);
  } else if (notice.last < notice.first) {
    std::erase_if(latest_, [&](const Notice& told) {
      return told.source == notice.source && told.last >= notice.last;
    });
  }
}

}  // namespace tailrace::detail
