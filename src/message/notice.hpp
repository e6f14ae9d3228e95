#pragma once

// What a source tells the builders downstream about frames of which it sends no data. Notices
// travel in band, as parts, but no handler, tap or count of messages ever sees one. Each is a plain
// fact, so it may come twice, or overtake another.

#include <cstdint>
#include <tailrace/message.hpp>

namespace tailrace::detail {

/// In Header::flags. A message has it on all of its parts or on none.
inline constexpr std::uint32_t notice_flag = 1U << 14U;

struct Notice {
  enum class Kind : std::uint16_t {
    gap,   ///< The source has nothing in frames `first` to `last`.
    drop,  ///< Its device has dropped `count` of those frames, and sent none of the others.
    jump,  ///< Its clock has jumped from frame `first` to frame `last`.
  };

  Kind kind = Kind::gap;
  std::uint32_t source = 0;
  std::uint64_t first = 0;
  std::uint64_t last = 0;
  std::uint64_t count = 0;
};

inline bool is_notice(const Message& message) noexcept {
  return (message[0].header.flags & notice_flag) != 0;
}

void add_notice(Message& message, const Notice& notice);
/// Returns false if the part makes no sense as one.
bool read_notice(const Part& part, Notice& notice);

}  // namespace tailrace::detail
