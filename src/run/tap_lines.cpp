#include "run/tap_lines.hpp"

#include <fmt/core.h>

#include <cstring>
#include <nlohmann/json.hpp>
#include <set>
#include <tailrace/error.hpp>

#include "formats/output.hpp"

namespace tailrace::runner {
namespace {

std::uint64_t size_at_source(const Part& part) {
  std::uint64_t size = 0;
  if (part.payload.size() < sizeof size) throw Error("a device sent a malformed sample");
  std::memcpy(&size, part.payload.view().data(), sizeof size);
  return size;
}

std::string first_bytes_in_hex(const Part& part) {
  std::string hex;
  for (const std::byte byte : part.payload.view().subspan(sizeof(std::uint64_t))) {
    hex += fmt::format("{:02x}", std::to_integer<unsigned>(byte));
  }
  return hex;
}

const char* encoding_word(Encoding encoding) {
  return encoding == Encoding::none ? "none" : encoding == Encoding::zstd ? "zstd" : "lz4";
}

std::string as_ranges(const std::set<std::uint32_t>& ids) {
  return formats::id_ranges(std::vector(ids.begin(), ids.end()));
}

}  // namespace

std::string tap_line(const std::string& sender, const Message& sample, bool hex) {
  std::uint64_t bytes = 0;
  std::set<std::uint32_t> sources;
  std::set<std::uint32_t> missing;
  for (const Part& part : sample) {
    bytes += size_at_source(part);
    ((part.header.flags & flag::missing) != 0 ? missing : sources).insert(part.header.source);
  }
  const Header& first = sample[0].header;
  std::string line =
      fmt::format("{}  frame {}  source {}", sender, first.frame, as_ranges(sources));
  if (!missing.empty()) line += "  missing " + as_ranges(missing);
  if (sample.size() > 1) {
    line += fmt::format("  {} parts", sample.size());
  } else if (first.index != 0 || !first.last) {
    line += fmt::format("  index {}", first.index);
  }
  if (first.kind != 0) line += fmt::format("  kind {}", first.kind);
  if ((first.flags & flag::late) != 0) line += "  late";
  line += fmt::format("  {} bytes", bytes);
  if (first.encoding != Encoding::none)
    line += fmt::format(" of {}", encoding_word(first.encoding));
  if (hex) line += "  " + first_bytes_in_hex(sample[0]);
  return line + "\n";
}

std::string tap_json(const std::string& sender, const Message& sample, bool hex) {
  nlohmann::ordered_json parts;
  std::uint64_t bytes = 0;
  for (const Part& part : sample) {
    const Header& header = part.header;
    bytes += size_at_source(part);
    parts.push_back({{"source", header.source},
                     {"frame", header.frame},
                     {"index", header.index},
                     {"last", header.last},
                     {"kind", header.kind},
                     {"flags", header.flags},
                     {"encoding", encoding_word(header.encoding)},
                     {"type", header.type},
                     {"bytes", size_at_source(part)}});
    if (hex) parts.back()["hex"] = first_bytes_in_hex(part);
  }
  const nlohmann::ordered_json line{{"device", sender},
                                    {"frame", sample[0].header.frame},
                                    {"bytes", bytes},
                                    {"parts", std::move(parts)}};
  return line.dump() + "\n";
}

}  // namespace tailrace::runner
