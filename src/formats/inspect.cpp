#include "formats/inspect.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

#include "formats/frame_list.hpp"
#include "formats/output.hpp"
#include "os/calendar.hpp"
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

std::string json_text(const std::string& text) {
  return nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

std::string json_time(std::optional<std::uint64_t> time) {
  return time ? '"' + os::iso_time(*time) + '"' : "null";
}

void print_run_json(const RecordingSet& files, std::FILE* out) {
  const Label& run = *files.label();
  put(out, fmt::format(",\n\"run\": {{\"number\": {}, \"started\": {}, \"stopped\": {}, "
                       "\"topology\": {}}},\n\"files\": [",
                       run.run, json_time(run.started_ns), json_time(files.stopped_ns()),
                       json_text(run.topology)));
  const char* separator = "";
  for (const RecordingSet::Member& member : files.members()) {
    put(out, fmt::format("{}\n  {{\"path\": {}, \"bytes\": {}, \"cut\": {}",
                         std::exchange(separator, ","), json_text(member.path), member.size,
                         member.cut));
    if (const std::optional<Label>& label = member.label) {
      put(out,
          fmt::format(R"(, "device": {}, "replica": {}, "file": {}, "opened": {}, "closed": {})",
                      json_text(label->device), label->replica, label->file,
                      json_time(label->opened_ns),
                      member.closing ? json_time(member.closing->closed_ns) : "null"));
    }
    put(out, "}");
  }
  put(out, "\n]");
}

void print_run(const RecordingSet& files, std::FILE* out) {
  const Label& run = *files.label();
  const std::optional<std::uint64_t> stopped = files.stopped_ns();
  const std::size_t count = files.members().size();
  put(out, fmt::format("{} from {}{}, in {} file{}\n",
                       run.run == 0 ? "run" : fmt::format("run {}", run.run),
                       os::iso_time(run.started_ns), stopped ? " to " + os::iso_time(*stopped) : "",
                       count, count == 1 ? "" : "s"));
}

void print_json(FrameList& frames, const RecordingSet& files, std::FILE* out) {
  put(out, "{\"frames\": [");
  const char* separator = "";
  for (FrameSummary frame; frames.next(frame); separator = ",") {
    put(out, fmt::format("{}\n  {{\"frame\": {}, \"complete\": {}, \"missing\": {}, "
                         "\"sources\": {}, \"late\": {}, \"bytes\": {}}}",
                         separator, frame.frame, frame.complete(), json_list(frame.missing),
                         json_list(frame.sources), json_list(frame.late), frame.bytes));
  }
  put(out, fmt::format("\n], \"cut\": {}, \"corrupt\": {}", !files.gaps().empty(),
                       !files.fault().empty()));
  if (files.label()) print_run_json(files, out);
  put(out, "}\n");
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

void inspect(const std::vector<std::string>& paths, bool json, std::FILE* out, std::FILE* notes) {
  RecordingSet files(paths);
  FrameList frames(files);
  if (json) {
    print_json(frames, files, out);
  } else {
    if (files.label()) print_run(files, out);
    print_table(frames, out);
  }
  conclude(files, out, notes);
}

void print_topology(const std::vector<std::string>& paths, std::FILE* out) {
  const RecordingSet files(paths);
  if (!files.label()) throw InputError(files.name() + " does not hold its topology");
  // A terminal must not obey it.
  std::string_view rest = files.label()->topology;
  while (!rest.empty()) {
    const std::size_t end = std::min(rest.find_first_of("\t\r\n"), rest.size());
    put(out, text::printable(rest.substr(0, end)));
    put(out, rest.substr(end, 1));
    rest.remove_prefix(std::min(end + 1, rest.size()));
  }
  conclude(files, out, stderr);
}

}  // namespace tailrace::formats
