#pragma once

#include <list>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "formats/recording_reader.hpp"

namespace tailrace::formats {

/// The files of one run, read as one recording: sink by sink, and each one's in the order written.
///
/// The offsets that it gives and takes also say which file they are in. Only a few files are open
/// at a time, so a run may have 262,144.
class RecordingSet {
 public:
  struct Member {
    std::string path;
    std::string name{};            ///< Safe to print.
    std::optional<Label> label{};  ///< Without its topology.
    // Once it has been read through:
    std::optional<Closing> closing{};
    std::uint64_t size = 0;
    bool cut = false;
  };

  /// Each path is as PathPattern::expand() takes it, or a stream: "-" or a named pipe, which is
  /// read to its end at once. Throws InputError if one is no recording, or two are of different
  /// runs.
  explicit RecordingSet(const std::vector<std::string>& paths);

  const std::vector<Member>& members() const noexcept { return members_; }
  /// As in the first file.
  const std::optional<Label>& label() const noexcept { return label_; }
  /// For a message to the user.
  std::string name() const;

  /// As RecordingReader's. A corrupt record ends its own file, and the others are still read.
  bool next(RecordedMessage& message);

  // Once next() has returned false:

  /// The first, or "".
  const std::string& fault() const noexcept { return fault_; }
  /// A sentence for each file that is cut, and for each that others show to be missing.
  const std::vector<std::string>& gaps() const noexcept { return gaps_; }
  /// When the last file was closed, unless there are gaps.
  std::optional<std::uint64_t> stopped_ns() const;

  void read_again(std::uint64_t offset, RecordedMessage& message);
  /// Each is valid until the next call of any function here.
  std::function<Bytes()> pieces(std::uint64_t offset, std::uint64_t size);
  const os::File& file_at(std::uint64_t offset) { return open(offset >> offset_bits).file; }
  static std::uint64_t within_file(std::uint64_t offset) noexcept {
    return offset & ((std::uint64_t{1} << offset_bits) - 1);
  }

 private:
  static constexpr unsigned offset_bits = 46;

  struct Open {
    Open(std::size_t index, os::File opened) : member(index), file(std::move(opened)) {}

    std::size_t member;
    os::File file;
    RecordingReader reader{file};
  };

  void add(const std::string& path);
  void check_one_run() const;
  void find_missing();
  os::File open_file(const Member& member) const;
  Open& open(std::size_t member);

  std::vector<Member> members_;
  std::map<std::string, os::File> spooled_;  ///< What came from each stream.
  std::optional<Label> label_;
  std::optional<Open> reading_;
  std::size_t next_member_ = 0;
  std::list<Open> open_;  ///< The last used comes first.
  std::string fault_;
  std::vector<std::string> gaps_;
};

}  // namespace tailrace::formats
