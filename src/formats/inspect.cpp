#include "formats/inspect.hpp"

#include <fmt/core.h>

#include "formats/frame_list.hpp"
#include "formats/output.hpp"
#include "os/text.hpp"

namespace tailrace::formats {
namespace {

std::string json_list(const std::vector<std::uint32_t>& ids) {
  std::string text = "[";
  for (const std::uint32_t id : ids) {
    if (text.size() > 1) text += ", ";
    text += std::to_string(id);
  }
  return text + "]";
}

void print_json(FrameList& frames, const RecordingReader& reader, std::FILE* out) {
  put(out, "{\"frames\": [");
  const char* separator = "";
  for (FrameSummary frame; frames.next(frame); separator = ",") {
    put(out, fmt::format("{}\n  {{\"frame\": {}, \"complete\": {}, \"missing\": {}, "
                         "\"sources\": {}, \"late\": {}, \"bytes\": {}}}",
                         separator, frame.frame, frame.complete(), json_list(frame.missing),
                         json_list(frame.sources), json_list(frame.late), frame.bytes));
  }
  put(out,
      fmt::format("\n], \"cut\": {}, \"corrupt\": {}}}\n", reader.cut(), !reader.fault().empty()));
}

void print_row(std::FILE* out, std::string_view frame, std::string_view state,
               std::string_view bytes, std::string_view sources, std::string_view missing,
               std::string_view late) {
  put(out, fmt::format("{:>16}  {:<10}  {:>12}  {:<16}  {:<10}  {}\n", frame, state, bytes, sources,
                       missing, late));
}

void print_table(FrameList& frames, std::FILE* out) {
  std::uint64_t count = 0;
  std::uint64_t complete = 0;
  std::uint64_t bytes = 0;
  std::uint64_t stored_bytes = 0;
  for (FrameSummary frame; frames.next(frame); ++count) {
    if (count == 0) print_row(out, "frame", "state", "bytes", "sources", "missing", "late");
    print_row(out, std::to_string(frame.frame), frame.complete() ? "complete" : "incomplete",
              std::to_string(frame.bytes), id_ranges(frame.sources), id_ranges(frame.missing),
              id_ranges(frame.late));
    if (frame.complete()) ++complete;
    bytes += frame.bytes;
    stored_bytes += frame.stored_bytes;
  }
  put(out, fmt::format("{} frame{}: {} complete, {} incomplete; {} of payload{}\n", count,
                       count == 1 ? "" : "s", complete, count - complete, text::bytes(bytes),
                       stored_bytes == bytes ? "" : ", stored in " + text::bytes(stored_bytes)));
}

}  // namespace

void inspect(const std::string& path, bool json, std::FILE* out, std::FILE* notes) {
  const os::File file = os::File::for_reading(path);
  RecordingReader reader(file);
  FrameList frames(reader);
  if (json) {
    print_json(frames, reader, out);
  } else {
    print_table(frames, out);
  }
  conclude(reader, out, notes);
}

}  // namespace tailrace::formats
