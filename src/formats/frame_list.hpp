#pragma once

#include <cstdint>
#include <tuple>
#include <vector>

#include "formats/recording_set.hpp"
#include "formats/sorter.hpp"

namespace tailrace::formats {

/// What a recording holds of one frame, over all its records. The lists are in rising order.
struct FrameSummary {
  std::uint64_t frame = 0;
  std::vector<std::uint32_t> sources;  ///< Their parts 0 to `last` are there, and were not late.
  std::vector<std::uint32_t> missing;  ///< Marked as missing, or with only some of their parts.
  std::vector<std::uint32_t> late;
  std::uint64_t bytes = 0;  ///< Decoded, and late parts included.
  std::uint64_t stored_bytes = 0;

  bool complete() const noexcept { return missing.empty() && !sources.empty(); }
};

/// A recording's frames in rising order.
class FrameList {
 public:
  /// Takes all the messages that the files have.
  explicit FrameList(RecordingSet& files);

  /// Returns false after the last frame.
  bool next(FrameSummary& summary);

 private:
  struct Item {
    std::uint64_t frame;
    std::uint32_t source;
    std::uint32_t index;
    std::uint32_t flags;
    std::uint32_t last;
    std::uint64_t decoded_size;
    std::uint64_t stored_size;

    bool operator<(const Item& other) const noexcept {
      return std::tie(frame, source, index) < std::tie(other.frame, other.source, other.index);
    }
  };

  void add_share(FrameSummary& summary);

  Sorter<Item> items_;
};

}  // namespace tailrace::formats
