#include "formats/recording_reader.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace tailrace::formats {
namespace {

Header header_of(const tlr::PartEntry& entry, Bytes user) {
  return {.source = entry.source,
          .frame = entry.frame,
          .index = entry.index,
          .last = entry.last != 0,
          .kind = entry.kind,
          .flags = entry.flags,
          .encoding = static_cast<Encoding>(entry.encoding),
          .user = user.empty() ? UserBytes() : UserBytes(user)};
}

}  // namespace

RecordingReader::RecordingReader(const os::File& file, Check check)
    : file_(file), window_(file), check_(check) {
  read_file_header();
}

void RecordingReader::read_file_header() {
  const Bytes start = window_.view(0, sizeof(tlr::FileHeader));
  const Bytes magic = start.first(std::min(start.size(), tlr::magic.size()));
  if (!std::equal(magic.begin(), magic.end(), bytes_of(tlr::magic).begin())) {
    throw InputError(fault_at(file_, 0, "this is not a Tailrace recording"));
  }
  if (start.size() < sizeof(tlr::FileHeader)) return;
  const auto header = load<tlr::FileHeader>(start);
  // Before the checksum, which a newer version may have moved.
  if (header.version > tlr::version) {
    throw InputError(fault_at(
        file_, 0,
        fmt::format("the recording is of version {}, and this program reads up to version {}; it "
                    "needs a newer Tailrace",
                    header.version, tlr::version)));
  }
  if (header.header_checksum != tlr::header_checksum(header) || header.version == 0 ||
      header.metadata_size > tlr::table_limit) {
    throw InputError(fault_at(file_, 0, "the file header is corrupt"));
  }
  const Bytes metadata = window_.view(sizeof(header), header.metadata_size);
  if (metadata.size() < header.metadata_size) return;
  if (checksum(metadata) != header.metadata_checksum) {
    throw InputError(fault_at(file_, 0, "the file's metadata is corrupt: its checksum is wrong"));
  }
  label_ = read_label(metadata);
  sound_size_ = sizeof(header) + metadata.size();
}

bool RecordingReader::next(RecordedMessage& message) {
  if (sound_size_ == 0) return false;
  tlr::RecordHeader header;
  do {
    if (read_record(sound_size_, header, message) != Outcome::whole) return false;
    if (check_ == Check::everything && check_payloads(message) != Outcome::whole) return false;
    sound_size_ += sizeof(header) + header.table_size + header.payload_size;
    closed_ = header.type == tlr::RecordType::closing;
  } while (message.parts.empty());
  return true;
}

void RecordingReader::read_again(std::uint64_t offset, RecordedMessage& message) {
  tlr::RecordHeader header;
  if (read_record(offset, header, message) != Outcome::whole) {
    throw InputError(fault_at(file_, offset, "the file changed while being read"));
  }
}

std::string RecordingReader::describe_cut() const {
  return fmt::format(
      "{} was cut short, or is still being written: it has no closing record, and is whole up to "
      "offset {} of {}",
      file_.name(), sound_size_, window_.size());
}

std::function<Bytes()> RecordingReader::pieces(std::uint64_t offset, std::uint64_t size) {
  return [this, offset, end = offset + size]() mutable {
    if (offset == end) return Bytes();
    const Bytes piece =
        window_.view(offset, std::min<std::uint64_t>(end - offset, FileWindow::stride));
    offset += piece.size();
    return piece;
  };
}

RecordingReader::Outcome RecordingReader::read_record(std::uint64_t offset,
                                                      tlr::RecordHeader& header,
                                                      RecordedMessage& message) {
  message.offset = offset;
  message.parts.clear();
  const Bytes start = window_.view(offset, sizeof(header));
  if (start.size() < sizeof(header)) return Outcome::cut;
  header = load<tlr::RecordHeader>(start);
  // First, or a damaged length would pass for a cut.
  if (header.header_checksum != tlr::header_checksum(header)) {
    return corrupt(offset, "the checksum of its header is wrong");
  }
  if (header.table_size > tlr::table_limit) return corrupt(offset, "its table is too large");
  const std::uint64_t left = window_.size() - offset - sizeof(header);
  if (header.table_size > left || header.payload_size > left - header.table_size) {
    return Outcome::cut;
  }
  const Bytes table = window_.view(offset + sizeof(header), header.table_size);
  if (checksum(table) != header.table_checksum) {
    return corrupt(offset, "the checksum of its table of parts is wrong");
  }
  if (header.type == tlr::RecordType::closing) closing_ = read_closing(table);
  if (header.type != tlr::RecordType::message) return Outcome::whole;
  return read_parts(table, header.payload_size, message);
}

RecordingReader::Outcome RecordingReader::read_parts(Bytes table, std::uint64_t payload_size,
                                                     RecordedMessage& message) {
  const auto bad = [&](std::string_view cause) { return corrupt(message.offset, cause); };
  std::uint64_t payload = message.offset + sizeof(tlr::RecordHeader) + table.size();
  const std::uint64_t end = payload + payload_size;
  while (!table.empty()) {
    if (table.size() < sizeof(tlr::EntryHeader)) return bad("its table ends inside an entry");
    const auto [type, size] = load<tlr::EntryHeader>(table);
    if (size < sizeof(tlr::EntryHeader) || size > table.size()) {
      return bad("an entry does not fit in its table");
    }
    const Bytes bytes = table.first(size);
    table = table.subspan(size);
    if (type == tlr::EntryType::part_type) {
      if (size < sizeof(tlr::PartTypeEntry)) return bad("the entry for a part's type is too short");
      if (message.parts.empty()) return bad("it gives a type before any part");
      message.parts.back().header.type = load<tlr::PartTypeEntry>(bytes).type;
    }
    if (type != tlr::EntryType::part) continue;

    if (size < sizeof(tlr::PartEntry)) return bad("a part's entry is too short");
    const auto entry = load<tlr::PartEntry>(bytes);
    if (entry.user_size > std::min(size - sizeof(entry), UserBytes::limit)) {
      return bad("a part has too many user bytes");
    }
    if (entry.encoding > static_cast<std::uint8_t>(Encoding::lz4)) {
      return bad(fmt::format("a part has the unknown encoding {}", entry.encoding));
    }
    if (entry.stored_size > end - payload) return bad("its parts are larger than its payload");
    message.parts.push_back({header_of(entry, bytes.subspan(sizeof(entry), entry.user_size)),
                             payload, entry.stored_size, entry.decoded_size,
                             entry.payload_checksum});
    payload += entry.stored_size;
  }
  return payload == end ? Outcome::whole : bad("its parts are smaller than its payload");
}

RecordingReader::Outcome RecordingReader::check_payloads(const RecordedMessage& message) {
  for (const RecordedPart& part : message.parts) {
    const std::uint64_t found = part.stored_size <= FileWindow::stride
                                    ? checksum(window_.view(part.offset, part.stored_size))
                                    : checksum_of_pieces(pieces(part.offset, part.stored_size));
    if (found != part.checksum) {
      return corrupt(message.offset,
                     fmt::format("the checksum of the payload of source {} in frame {} is wrong",
                                 part.header.source, part.header.frame));
    }
  }
  return Outcome::whole;
}

RecordingReader::Outcome RecordingReader::corrupt(std::uint64_t offset, std::string_view cause) {
  fault_ = fault_at(file_, offset, fmt::format("the record is corrupt: {}", cause));
  return Outcome::corrupt;
}

}  // namespace tailrace::formats
