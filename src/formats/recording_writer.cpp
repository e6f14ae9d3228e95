#include "formats/recording_writer.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "message/codec.hpp"

namespace tailrace::formats {
namespace {

tlr::FileHeader file_header(Bytes metadata) {
  tlr::FileHeader header{.metadata_size = static_cast<std::uint32_t>(metadata.size()),
                         .metadata_checksum = checksum(metadata)};
  header.header_checksum = tlr::header_checksum(header);
  return header;
}

tlr::PartEntry entry_of(const Part& part) {
  const Header& header = part.header;
  const Bytes payload = part.payload.view();
  const std::size_t user_size = header.user.view().size();
  return {.entry = {.size = static_cast<std::uint16_t>(sizeof(tlr::PartEntry) + user_size)},
          .source = header.source,
          .frame = header.frame,
          .index = header.index,
          .flags = header.flags,
          .kind = header.kind,
          .encoding = static_cast<std::uint8_t>(header.encoding),
          .last = static_cast<std::uint8_t>(header.last),
          .user_size = static_cast<std::uint16_t>(user_size),
          .stored_size = payload.size(),
          .decoded_size = codec::declared_size(header.encoding, payload).value_or(payload.size()),
          .payload_checksum = checksum(payload)};
}

void extend(std::vector<std::byte>& table, Bytes bytes) {
  table.insert(table.end(), bytes.begin(), bytes.end());
}

}  // namespace

os::File RecordingWriter::claim(const std::string& path, bool exclusive) {
  os::File file = os::File::for_writing(path, exclusive);
  if (!file.try_lock()) {
    throw Error(fmt::format("{} is being written by another sink; give each a `path` of its own",
                            file.name()));
  }
  return file;
}

bool RecordingWriter::is_bare(const os::File& file) {
  std::array<std::byte, sizeof(tlr::FileHeader)> found{};
  if (file.size() < found.size()) return false;
  file.read(0, found);
  const auto header = load<tlr::FileHeader>(found);
  return header.magic == tlr::magic && header.version == tlr::version &&
         header.header_checksum == tlr::header_checksum(header) &&
         file.size() <= sizeof(header) + header.metadata_size;
}

RecordingWriter::RecordingWriter(os::File file, std::uint64_t keep,
                                 const std::optional<Label>& label)
    : file_(std::move(file)), size_(keep) {
  // Truncating a file that is already empty would make ext4 flush it all when it is closed.
  if (file_.size() != keep) file_.truncate(keep);
  if (keep != 0) return;
  if (label) table_ = table_of(*label);
  const tlr::FileHeader header = file_header(table_);
  file_.write(0, std::array<Bytes, 2>{bytes_of(header), table_});
  size_ = sizeof(header) + table_.size();
}

void RecordingWriter::append(const Message& message) {
  table_.clear();
  pieces_.resize(2);
  for (const Part& part : message) {
    extend(table_, bytes_of(entry_of(part)));
    extend(table_, part.header.user.view());
    if (part.header.type != 0) {
      extend(table_, bytes_of(tlr::PartTypeEntry{.type = part.header.type}));
    }
    pieces_.push_back(part.payload.view());
  }
  if (table_.size() > tlr::table_limit) {
    throw Error(fmt::format("cannot record a message of {} parts in {}: there are too many",
                            message.size(), file_.name()));
  }
  write_record(tlr::RecordType::message, message.payload_bytes());
}

std::uint64_t RecordingWriter::size_closed_after(const Message& message) const noexcept {
  std::uint64_t size = size_ + 2 * sizeof(tlr::RecordHeader) + sizeof(tlr::ClosingEntry);
  for (const Part& part : message) {
    size += sizeof(tlr::PartEntry) + sizeof(tlr::PartTypeEntry) + part.header.user.view().size() +
            part.payload.size();
  }
  return size;
}

void RecordingWriter::close() {
  append_closing({});
  file_.sync_and_close();
}

void RecordingWriter::append_closing(const std::optional<Closing>& closing) {
  table_ = closing ? table_of(*closing) : std::vector<std::byte>();
  pieces_.resize(2);
  write_record(tlr::RecordType::closing, 0);
}

void RecordingWriter::write_record(tlr::RecordType type, std::uint64_t payload_size) {
  tlr::RecordHeader header{.type = type,
                           .table_size = static_cast<std::uint32_t>(table_.size()),
                           .payload_size = payload_size,
                           .table_checksum = checksum(table_)};
  header.header_checksum = tlr::header_checksum(header);
  pieces_[0] = bytes_of(header);
  pieces_[1] = table_;
  file_.write(size_, pieces_);
  size_ += sizeof(header) + table_.size() + payload_size;
}

}  // namespace tailrace::formats
