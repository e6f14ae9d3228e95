#include "formats/extract.hpp"

#include <fmt/core.h>

#include <optional>
#include <set>
#include <tuple>
#include <utility>

#include "formats/output.hpp"
#include "formats/sorter.hpp"
#include "message/codec.hpp"

namespace tailrace::formats {
namespace {

/// Where one of the wanted source's payloads is.
struct Place {
  std::uint64_t frame;
  std::uint32_t index;
  std::uint32_t encoding;
  std::uint64_t offset;
  std::uint64_t size;
  std::uint64_t record;
  std::uint64_t checksum;

  bool operator<(const Place& other) const noexcept {
    return std::tie(frame, index, offset) < std::tie(other.frame, other.index, other.offset);
  }
};

/// Returns how many were copies of the one before.
std::uint64_t write_payloads(Sorter<Place>& places, RecordingSet& files, std::FILE* out) {
  codec::Decompressor decompressor;
  std::uint64_t copies = 0;
  std::optional<std::tuple<std::uint64_t, std::uint32_t, std::uint64_t>> previous;
  for (; places.front() != nullptr; places.pop()) {
    const Place& place = *places.front();
    const std::tuple identity(place.frame, place.index, place.checksum);
    if (std::exchange(previous, identity) == identity) ++copies;
    const auto encoding = static_cast<Encoding>(place.encoding);
    const auto read = files.pieces(place.offset, place.size);
    if (encoding == Encoding::none) {
      for (Bytes piece = read(); !piece.empty(); piece = read()) put(out, piece);
      continue;
    }
    try {
      decompressor.stream(encoding, read, [&](Bytes piece) { put(out, piece); });
    } catch (const InputError& error) {
      throw InputError(fault_at(files.file_at(place.record),
                                RecordingSet::within_file(place.record),
                                fmt::format("in frame {}, {}", place.frame, error.what())));
    }
  }
  return copies;
}

}  // namespace

void extract(const std::vector<std::string>& paths, std::uint32_t source, std::FILE* out,
             std::FILE* notes) {
  RecordingSet files(paths);
  Sorter<Place> places;
  std::set<std::uint32_t> sources;
  for (RecordedMessage message; files.next(message);) {
    for (const RecordedPart& part : message.parts) {
      const Header& header = part.header;
      sources.insert(header.source);
      if (header.source != source || part.stored_size == 0) continue;
      if ((header.flags & flag::overlap) != 0) continue;
      places.add({header.frame, header.index, static_cast<std::uint32_t>(header.encoding),
                  part.offset, part.stored_size, message.offset, part.checksum});
    }
  }
  places.finish();
  if (const std::uint64_t copies = write_payloads(places, files, out)) {
    std::fprintf(notes, "note: a part is written as often as it was recorded; repeats: %s\n",
                 std::to_string(copies).c_str());
  }
  conclude(files, out, notes);
  if (sources.contains(source)) return;
  const std::vector<std::uint32_t> present(sources.begin(), sources.end());
  throw InputError(
      fmt::format("{} has no source {}; {}", files.name(), source,
                  present.empty() ? "it holds no data" : "its sources are " + id_ranges(present)));
}

}  // namespace tailrace::formats
