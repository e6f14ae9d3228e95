#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "formats/bytes.hpp"

namespace tailrace::formats {

/// What a file's metadata says. Times are in nanoseconds since 1970.
struct Label {
  std::uint64_t run = 0;  ///< 0 unless runs were numbered.
  std::uint64_t started_ns = 0;
  std::string device{};
  std::uint32_t replica = 0;
  std::uint32_t file = 0;  ///< Its place among that replica's files of the run.
  std::uint64_t opened_ns = 0;
  std::string topology{};
};

/// What a closing record says.
struct Closing {
  std::uint64_t closed_ns = 0;
  bool continued = false;  ///< In the next file.
};

/// Each gives a table of entries. A topology that would not fit is cut short.
std::vector<std::byte> table_of(const Label& label);
std::vector<std::byte> table_of(const Closing& closing);

/// Each gives nothing if the table does not say. Its checksum has been checked.
std::optional<Label> read_label(Bytes table);
std::optional<Closing> read_closing(Bytes table);

}  // namespace tailrace::formats
