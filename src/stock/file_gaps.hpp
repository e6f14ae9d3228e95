#pragma once

#include <cstdint>
#include <map>
#include <tailrace/device.hpp>
#include <vector>

#include "formats/file_index.hpp"
#include "message/notice.hpp"

namespace tailrace::stock {

/// Tells builders in which frames the sources of a free-running file have nothing. It says nothing
/// of frames that a source's clock jumped over.
class FileGaps {
 public:
  FileGaps(Device& device, const formats::FileIndex& index,
           const std::vector<std::uint32_t>& sources, std::uint64_t max_jump);

  /// The source has records in the frame. Call it in frame order.
  void fill(std::uint32_t source, std::uint64_t frame);
  /// All that any source has below the frame has been noted.
  void tell_below(std::uint64_t frame);

 private:
  struct Told {
    std::uint64_t below = 0;
    std::vector<formats::Era> eras;
  };

  void advance(std::uint32_t source, Told& told, std::uint64_t frame);

  Device& device_;
  std::map<std::uint32_t, Told> told_;
  std::vector<detail::Notice> notices_;
};

}  // namespace tailrace::stock
