#include "formats/output.hpp"

namespace tailrace::formats {

std::string id_ranges(std::span<const std::uint32_t> ids) {
  std::string text;
  for (std::size_t first = 0, last = 0; first < ids.size(); first = ++last) {
    while (last + 1 < ids.size() && ids[last + 1] == ids[last] + 1) ++last;
    if (first != 0) text += ',';
    text += std::to_string(ids[first]);
    if (last != first) text += '-' + std::to_string(ids[last]);
  }
  return text.empty() ? "-" : text;
}

void put(std::FILE* out, Bytes bytes) {
  if (!bytes.empty() && std::fwrite(bytes.data(), 1, bytes.size(), out) != bytes.size()) {
    os::fail("cannot write the output");
  }
}

void put(std::FILE* out, std::string_view text) { put(out, std::as_bytes(std::span(text))); }

void conclude(const RecordingSet& files, std::FILE* out, std::FILE* notes) {
  if (std::fflush(out) != 0) os::fail("cannot write the output");
  for (const std::string& gap : files.gaps()) std::fprintf(notes, "note: %s\n", gap.c_str());
  if (!files.fault().empty()) throw InputError(files.fault());
}

}  // namespace tailrace::formats
