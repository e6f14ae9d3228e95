#include "formats/output.hpp"

#include <span>

#include "os/pinning.hpp"

namespace tailrace::formats {

std::string id_ranges(const std::vector<std::uint32_t>& ids) {
  return ids.empty() ? "-" : os::format_ranges(ids);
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
