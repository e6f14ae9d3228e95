#include "device/suppliers.hpp"

#include <algorithm>

namespace tailrace::detail {

bool Suppliers::note_straggler(const Message& message) {
  const Header& header = message[0].header;
  const auto source = sources_.find(header.source);
  if (source == sources_.end() || header.frame >= source->second.highest_frame) return false;
  straggler_ = header.frame;
  return true;
}

void Suppliers::note(std::uint64_t feed, const Message& message) {
  // Corrupt ids must not fill memory. An unknown source only makes the builder more patient.
  constexpr std::size_t most_sources = 1U << 20U;
  for (const Part& part : message) {
    if (sources_.size() == most_sources && !sources_.contains(part.header.source)) continue;
    Source& source = sources_[part.header.source];
    source.highest_frame = std::max(source.highest_frame, part.header.frame);
    if (std::find(source.feeds.begin(), source.feeds.end(), feed) != source.feeds.end()) continue;
    std::erase_if(source.feeds, [&](std::uint64_t old) { return !histories_.contains(old); });
    source.feeds.push_back(feed);
    histories_.try_emplace(feed);
  }
}

void Suppliers::forget_frames() noexcept {
  for (auto& [id, source] : sources_) source.highest_frame = 0;
}

std::optional<std::uint64_t> Suppliers::feed_of(std::uint32_t source) const {
  const auto found = sources_.find(source);
  if (found == sources_.end() || found->second.feeds.empty()) return std::nullopt;
  return found->second.feeds.back();
}

void Suppliers::observe(ReceiveEnd& end, Clock::time_point now) {
  end.describe_feeds(feeds_);
  for (const FeedState& feed : feeds_) {
    History& history = histories_[feed.id];
    history.present = true;
    const bool changed = std::exchange(history.epoch, feed.stall.epoch) != feed.stall.epoch;
    if (changed) history.epoch_seen = now;
    if (!feed.absent && !changed && !feed.stall.active()) continue;
    history.held_back = now;
    history.held_back_at_frame = feed.absent ? 0 : feed.stall.frame;
  }
  std::erase_if(histories_, [](const auto& entry) { return !entry.second.present; });
  for (auto& [id, history] : histories_) history.present = false;
}

void Suppliers::find_helpful(std::uint64_t frame, const std::vector<std::uint32_t>& awaited) {
  helpful_.clear();
  for (const FeedState& feed : feeds_) {
    if (feed.absent || feed.last_frame <= frame || straggler_ >= frame) helpful_.push_back(feed.id);
  }
  const bool all_ahead = helpful_.empty();
  // A link that merges several sources can be ahead while one of them is still behind.
  for (const std::uint32_t id : awaited) {
    const auto source = sources_.find(id);
    if (source != sources_.end() && source->second.highest_frame <= frame) {
      helpful_.insert(helpful_.end(), source->second.feeds.begin(), source->second.feeds.end());
    } else if (source == sources_.end() && all_ahead) {
      for (const FeedState& feed : feeds_) helpful_.push_back(feed.id);
      break;
    }
  }
  std::sort(helpful_.begin(), helpful_.end());
}

bool Suppliers::is_helpful(std::uint64_t feed) const {
  return std::binary_search(helpful_.begin(), helpful_.end(), feed);
}

Suppliers::Verdict Suppliers::judge(std::uint64_t frame,
                                    const std::vector<std::uint32_t>& awaited) {
  find_helpful(frame, awaited);
  Verdict verdict;
  for (const FeedState& feed : feeds_) {
    if (!is_helpful(feed.id)) continue;
    verdict.queued |= feed.queued && feed.last_frame <= frame;
    // One that was held back beyond this frame had been free to send it.
    const History& history = histories_.at(feed.id);
    if (history.held_back_at_frame > frame) continue;
    verdict.held_back = std::max(verdict.held_back, history.held_back);
    if (feed.stall.active() && feed.stall.on_memory) verdict.starving_since = history.epoch_seen;
  }
  return verdict;
}

const std::vector<std::uint64_t>& Suppliers::unhelpful(std::uint64_t frame,
                                                       const std::vector<std::uint32_t>& awaited) {
  find_helpful(frame, awaited);
  unhelpful_.clear();
  for (const FeedState& feed : feeds_) {
    if (!is_helpful(feed.id)) unhelpful_.push_back(feed.id);
  }
  std::sort(unhelpful_.begin(), unhelpful_.end());
  return unhelpful_;
}

}  // namespace tailrace::detail
