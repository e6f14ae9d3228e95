#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <unordered_map>
#include <vector>

#include "channel/receive_end.hpp"

namespace tailrace::detail {

/// What a frame builder knows of its senders: which could still supply a frame, and whether they
/// have been free to. It takes each source to send in frame order. Not thread-safe.
class Suppliers {
 public:
  struct Verdict {
    bool queued = false;  ///< What the frame lacks may be waiting on a link already.
    /// When a sender that could supply it was last held back.
    Clock::time_point held_back{};
    /// Since when such a sender has been waiting for memory without a break.
    std::optional<Clock::time_point> starving_since{};
  };

  /// Whether the message goes back to an earlier frame of its source. If so, until the next such,
  /// every feed counts as able to help the frames up to that one.
  bool note_straggler(const Message& message);
  void note(std::uint64_t feed, const Message& message);
  /// The sources' ids have begun afresh.
  void forget_frames() noexcept;
  /// The feed that last began to bring the source, if any has.
  std::optional<std::uint64_t> feed_of(std::uint32_t source) const;
  /// Takes a fresh look at the senders.
  void observe(ReceiveEnd& end, Clock::time_point now);

  Verdict judge(std::uint64_t frame, const std::vector<std::uint32_t>& awaited);
  /// The feeds that cannot help that frame, in rising order.
  const std::vector<std::uint64_t>& unhelpful(std::uint64_t frame,
                                              const std::vector<std::uint32_t>& awaited);

 private:
  struct Source {
    std::uint64_t highest_frame = 0;
    std::vector<std::uint64_t> feeds;
  };
  struct History {
    std::uint32_t epoch = 0;
    Clock::time_point epoch_seen{};
    Clock::time_point held_back{};
    std::uint64_t held_back_at_frame = 0;
    bool present = false;
  };

  /// Fills helpful_, in rising order.
  void find_helpful(std::uint64_t frame, const std::vector<std::uint32_t>& awaited);
  bool is_helpful(std::uint64_t feed) const;

  std::unordered_map<std::uint32_t, Source> sources_;
  std::vector<FeedState> feeds_;
  std::map<std::uint64_t, History> histories_;
  std::vector<std::uint64_t> helpful_, unhelpful_;
  std::optional<std::uint64_t> straggler_;
};

}  // namespace tailrace::detail
