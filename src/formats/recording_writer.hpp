#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <tailrace/message.hpp>
#include <vector>

#include "formats/bytes.hpp"
#include "formats/recording_label.hpp"
#include "formats/recording_layout.hpp"
#include "os/file.hpp"

namespace tailrace::formats {

/// Appends messages to a recording. It buffers nothing: what append() has returned from survives
/// the death of the process. A recording that is never closed reads as cut.
class RecordingWriter {
 public:
  /// Opens a file and takes its lock, changing nothing in it. Throws Error if it is being written.
  /// If `exclusive`, the file must be absent.
  static os::File claim(const std::string& path, bool exclusive);

  /// Whether the file is a recording that was begun and then never got a record.
  static bool is_bare(const os::File& file);

  /// Keeps the first `keep` bytes of a claimed file: none, or RecordingReader::sound_size().
  /// The label is written only if it keeps none.
  explicit RecordingWriter(os::File file, std::uint64_t keep = 0,
                           const std::optional<Label>& label = {});

  /// Writes one record, straight from the payloads.
  void append(const Message& message);

  /// At most how large the file would be, with that message and then a closing record.
  std::uint64_t size_closed_after(const Message& message) const noexcept;

  /// Writes the closing record, and waits for the disk.
  void close();
  /// Only writes the record, and leaves the rest to be done on file().
  void append_closing(const std::optional<Closing>& closing);
  os::File& file() noexcept { return file_; }

 private:
  /// Writes `table_`, and the payloads that follow two spare places in `pieces_`.
  void write_record(tlr::RecordType type, std::uint64_t payload_size);

  os::File file_;
  std::uint64_t size_;
  std::vector<std::byte> table_;
  std::vector<Bytes> pieces_;
};

}  // namespace tailrace::formats
