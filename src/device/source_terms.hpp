#pragma once

#include <cstdint>
#include <string_view>

#include "device/windows.hpp"

namespace tailrace::detail {

class DeviceContext;

/// The keys that every source has without asking for them, unless it has given one its own meaning.
struct SourceTerms {
  double high = 0.75;
  double low = 0.5;
  bool drops_frames = false;
  bool free_running = false;
  std::uint64_t max_jump = 0;  ///< In frames. 0 sets no limit.
  /// It sends in another order than it reads, so only it can tell its gaps and jumps.
  bool keeps_own_time = false;
};

/// How stamps become frames.
struct WindowTerms {
  unsigned stamp_bits = 64;
  std::uint64_t first_frame = 0;
  std::uint64_t frame_length = 1;
  std::uint64_t overlap = 0;
  StampOffsets offsets{};
};

// These throw OptionError.

/// After the device's constructor, which may have changed the defaults.
void read_source_terms(DeviceContext& context);
WindowTerms read_window_terms(DeviceContext& context);

}  // namespace tailrace::detail
