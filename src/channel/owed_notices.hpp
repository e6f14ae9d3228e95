#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <utility>
#include <vector>

#include "message/notice.hpp"

namespace tailrace::detail {

/// The notices that wait for room on a lane, in bounded memory. Not thread-safe.
///
/// One that carries on from its source's last is merged with it. Past the limit, a drop is merged
/// even across frames that were never offered, and other notices are forgotten, which only leaves
/// frames to their timeout.
class OwedNotices {
 public:
  static constexpr std::size_t limit = 65536;

  void add(const Notice& notice);
  std::size_t size() const noexcept { return notices_.size(); }
  /// Moves them all to the end of the queue, and returns the bytes that they add to it.
  std::size_t move_to(std::deque<Message>& queue);

 private:
  std::vector<Notice> notices_;
  std::map<std::pair<std::uint32_t, Notice::Kind>, std::size_t> latest_;
};

/// The latest gaps and drops that a sender has told of. They are acknowledged at once, but a
/// builder that is added or restarted needs them for the frames that it gets. Not thread-safe.
class ToldNotices {
 public:
  void add(const Notice& notice);
  const std::deque<Notice>& latest() const noexcept { return latest_; }

 private:
  std::deque<Notice> latest_;
};

}  // namespace tailrace::detail
