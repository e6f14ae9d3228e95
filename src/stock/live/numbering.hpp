#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <optional>
#include <tailrace/header.hpp>

#include "formats/layout.hpp"

/// Records that come one at a time, and cannot be looked at in advance.
///
/// A *stamp* is a record's frame field, widened. The records of one source with one stamp are a
/// *unit*, such as a link's pages of an orbit. A share is the units of one frame.
namespace tailrace::stock::live {

/// On a clock of the source's own choosing, which never goes back.
using Time = std::chrono::nanoseconds;
inline constexpr Time no_time = Time::max();

struct Arrival {
  std::uint64_t stamp = 0;
  std::uint32_t place = 0;  ///< In its unit.
  bool ends = false;        ///< It is known to be its unit's last.
  UserBytes user{};
  Buffer payload{};
};

/// What a stream's records say about their order.
struct Numbering {
  /// Places, and the indexes made from them, are below this. Those above are for late parts.
  static constexpr std::uint32_t place_limit = 1U << 31U;

  std::optional<formats::Field> sequence{};
  std::uint64_t first_in_sequence = 0;
  std::optional<formats::Field> last{};
  std::uint32_t count = 0;  ///< Of a unit's records, or 0 if that varies.
  /// A stamp is seconds * 2^24 + a number that starts again each second.
  bool by_seconds = false;
  /// Nothing is lost, repeated or garbled on the way, as in a pipe. So nothing is ever discarded.
  bool lossless = false;
  /// The source is free-running, so a stamp that has no record is no loss.
  bool sparse = false;

  /// Whether a record says its place. If not, places follow the order of arrival.
  bool ordered() const noexcept { return sequence || count == 1; }
  bool ends_known() const noexcept { return last || count != 0; }

  static std::uint64_t second_of(std::uint64_t stamp) noexcept { return stamp >> 24U; }
  static std::uint64_t within_second(std::uint64_t stamp) noexcept { return stamp & 0xffffffU; }

  /// How many steps lie between two stamps, at least.
  std::uint64_t distance(std::uint64_t one, std::uint64_t other) const noexcept {
    const auto [low, high] = std::minmax(one, other);
    if (!by_seconds) return high - low;
    const std::uint64_t a_second = std::max(within_second(low), within_second(high)) + 1;
    return (second_of(high) - second_of(low)) * a_second + within_second(high) - within_second(low);
  }
};

}  // namespace tailrace::stock::live
