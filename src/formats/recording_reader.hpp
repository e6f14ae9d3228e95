#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <tailrace/header.hpp>
#include <vector>

#include "formats/file_window.hpp"
#include "formats/recording_label.hpp"
#include "formats/recording_layout.hpp"

namespace tailrace::formats {

struct RecordedPart {
  Header header{};
  std::uint64_t offset = 0;  ///< Of the payload, in the file.
  std::uint64_t stored_size = 0;
  std::uint64_t decoded_size = 0;
  std::uint64_t checksum = 0;
};

struct RecordedMessage {
  std::uint64_t offset = 0;  ///< Of its record, in the file.
  std::vector<RecordedPart> parts;
};

/// Goes through a recording's messages in the order in which they were written, in bounded memory.
class RecordingReader {
 public:
  enum class Check : std::uint8_t {
    everything,
    headers,  ///< Leaves the payloads unread.
  };

  /// The file must outlive the reader. Throws InputError if it is not a recording, is of a newer
  /// version, or has a corrupt file header.
  explicit RecordingReader(const os::File& file, Check check = Check::everything);

  const std::optional<Label>& label() const noexcept { return label_; }

  /// Reads the next message. Returns false at the end, at a cut, and at a corrupt record.
  bool next(RecordedMessage& message);

  // Once next() has returned false:

  /// The corrupt record, with the file's name, its offset and the cause; or "".
  const std::string& fault() const noexcept { return fault_; }
  /// Whether the file, sound as far as it goes, stops short of a closing record.
  bool cut() const noexcept { return fault_.empty() && (!closed_ || sound_size_ < window_.size()); }
  /// Says so, for the user.
  std::string describe_cut() const;
  /// What its closing record says, if it ends with one.
  std::optional<Closing> closing() const noexcept { return closed_ ? closing_ : std::nullopt; }
  /// Where the last whole record ends; 0 if even the file header is cut.
  std::uint64_t sound_size() const noexcept { return sound_size_; }

  /// Reads again a message that next() gave. Throws InputError if the file has changed.
  void read_again(std::uint64_t offset, RecordedMessage& message);

  /// A function that gives a stretch of the file piece by piece, and then empty pieces.
  std::function<Bytes()> pieces(std::uint64_t offset, std::uint64_t size);

 private:
  enum class Outcome : std::uint8_t { whole, cut, corrupt };

  void read_file_header();
  Outcome read_record(std::uint64_t offset, tlr::RecordHeader& header, RecordedMessage& message);
  Outcome read_parts(Bytes table, std::uint64_t payload_size, RecordedMessage& message);
  Outcome check_payloads(const RecordedMessage& message);
  Outcome corrupt(std::uint64_t offset, std::string_view cause);

  const os::File& file_;
  FileWindow window_;
  Check check_;
  std::uint64_t sound_size_ = 0;
  bool closed_ = false;
  std::optional<Label> label_;
  std::optional<Closing> closing_;
  std::string fault_;
};

}  // namespace tailrace::formats
