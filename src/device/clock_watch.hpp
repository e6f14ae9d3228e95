#pragma once

#include <cstdint>
#include <optional>
#include <unordered_map>

#include "device/windows.hpp"

namespace tailrace::detail {

/// Finds the jumps in the clocks of one device's sources. Not thread-safe.
///
/// A long step is no jump if it lands near the device's other sources: that one was only silent.
class ClockWatch {
 public:
  struct Step {
    ClockJump jump;
    bool mends = false;  ///< It undoes an earlier one, and so is no news.
  };
  static constexpr std::uint64_t no_limit = ~std::uint64_t{0};

  /// The longest steps, in frames, that are never jumps.
  ClockWatch(std::uint64_t forwards, std::uint64_t back) : forwards_(forwards), back_(back) {}

  /// Call it in the order that the records were made.
  std::optional<Step> note(std::uint32_t source, std::uint64_t frame);

 private:
  struct Watched {
    std::uint64_t frame = 0;
    std::optional<std::uint64_t> left_at{};
    bool lost = false;
  };

  bool is_near(std::uint64_t from, std::uint64_t to) const noexcept {
    return to >= from ? to - from <= forwards_ : from - to <= back_;
  }

  std::uint64_t forwards_;
  std::uint64_t back_;
  std::unordered_map<std::uint32_t, Watched> sources_;
  std::size_t lost_ = 0;
  std::uint64_t origin_ = 0;  ///< Where the first source began.
  std::uint64_t clock_ = 0;   ///< The latest frame of a source that is not lost.
};

}  // namespace tailrace::detail
