#pragma once

#include <compare>
#include <cstdint>
#include <map>
#include <string>
#include <tuple>
#include <vector>

#include "formats/layout.hpp"
#include "formats/sorter.hpp"
#include "os/file.hpp"

namespace tailrace::formats {

/// Records of one source and frame that lie next to each other in a file.
struct Run {
  std::uint64_t frame = 0;
  std::uint64_t offset = 0;
  std::uint32_t source = 0;
  std::uint32_t size = 0;

  bool operator==(const Run&) const = default;
  bool operator<(const Run& other) const noexcept {
    return std::tie(frame, source, offset) < std::tie(other.frame, other.source, other.offset);
  }
};

struct IndexLimits {
  /// Records are joined into runs, and runs into pieces, of up to this size.
  std::size_t piece_size = std::size_t{4} << 20U;
  /// A larger record is a fault.
  std::size_t record_size = std::size_t{1} << 30U;
  /// More runs than this go to a temporary file.
  std::size_t runs_in_memory = Sorter<Run>::usual_capacity;
  /// A longer step in a source's frame ids, in the file's order, is a jump. 0 looks for none.
  std::uint64_t max_jump = 0;
};

/// Where a record lies in a frame that has an overlap. A share's pieces come in this order.
enum class Zone : std::uint8_t { before, start, middle, end, after };

/// The frames that a source went through between two jumps of its clock.
struct Era {
  std::uint64_t first = 0;
  std::uint64_t last = 0;
};

struct SourceClock {
  std::vector<Era> eras;  ///< In the file's order. Past a few, the last one takes in the rest.
  std::uint64_t jumps = 0;
  detail::ClockJump first_jump;
};

/// What goes into one message: a source's share of a frame, or part of a large one.
struct Piece {
  std::uint32_t source = 0;
  std::uint64_t frame = 0;
  std::uint32_t index = 0;
  bool last = true;
  std::size_t size = 0;
  std::vector<Run> runs;
  /// The `end` of one frame is cut just as the `before` of the next, and `after` as `start`.
  Zone zone = Zone::middle;
};

/// Gives out a data file's records in order of frame, source and offset, whatever their order on
/// disk. Its memory does not grow with the file.
class FileIndex {
 public:
  /// Scans the file up to its end or its first bad record.
  FileIndex(const os::File& file, const Layout& layout, const IndexLimits& limits = {});

  /// In rising order.
  const std::vector<std::uint32_t>& sources() const noexcept { return sources_; }
  /// What stopped the scan, with the file's name and the record's offset; or "".
  const std::string& fault() const noexcept { return fault_; }
  /// Something odd that the user should hear of; or "".
  const std::string& warning() const noexcept { return warning_; }

  /// Empty without a `max_jump`.
  const std::map<std::uint32_t, SourceClock>& clocks() const noexcept { return clocks_; }

  /// Takes the next piece, or returns false at the end. Pieces depend only on the file, the layout
  /// and the limits, so a restarted source numbers them as before.
  bool next(Piece& piece);

 private:
  class Scan;

  IndexLimits limits_;
  Sorter<Run> runs_;
  std::vector<std::uint32_t> sources_;
  std::map<std::uint32_t, SourceClock> clocks_;
  std::string fault_;
  std::string warning_;
  std::uint32_t next_index_ = 0;
};

}  // namespace tailrace::formats
