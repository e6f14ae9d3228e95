#include "formats/file_index.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <limits>
#include <tailrace/message.hpp>
#include <unordered_map>

#include "device/clock_watch.hpp"
#include "formats/file_window.hpp"
#include "formats/widener.hpp"
#include "os/text.hpp"

namespace tailrace::formats {
namespace {

/// Bounds a piece's list of runs when the records are tiny.
constexpr std::size_t runs_per_piece = 65536;

/// While a run is in the index, the top bits of its offset are its zone, so that it sorts by that.
constexpr unsigned zone_shift = 61;

Zone zone_of(const Run& run) { return static_cast<Zone>(run.offset >> zone_shift); }

Run in_zone(Run run, Zone zone) {
  run.offset &= (std::uint64_t{1} << zone_shift) - 1;
  run.offset |= std::uint64_t{static_cast<std::uint8_t>(zone)} << zone_shift;
  return run;
}

}  // namespace

/// One pass over the file, which fills in the index.
class FileIndex::Scan {
 public:
  Scan(FileIndex& index, const os::File& file, const Layout& layout, std::uint64_t wraps)
      : index_(index),
        file_(file),
        layout_(layout),
        window_(file),
        widener_(layout.stamp_bits(), layout.first_frame, wraps),
        watch_(index.limits_.max_jump, index.limits_.max_jump) {}

  /// Returns the wraps with which the pass must be made again, or 0 if it stands.
  std::uint64_t run() {
    const std::size_t header_size = layout_.header_size();
    while (offset_ < window_.size()) {
      const auto record = layout_.parse(window_.view(offset_, header_size), cause_);
      if (!record || !fits(*record) || !take(*record)) {
        index_.fault_ = fault_at(file_, offset_, cause_);
        break;
      }
      offset_ += record->size;
    }
    end_run();
    for (const auto& [id, source] : sources_) {
      if (source.has_records) index_.sources_.push_back(id);
    }
    std::sort(index_.sources_.begin(), index_.sources_.end());
    return widener_.wraps_lacking();
  }

 private:
  struct Source {
    Record first;
    Widener::Trail trail;
    bool has_records = false;
  };

  bool fits(const Record& record) {
    const std::uint64_t left = window_.size() - offset_;
    if (record.size > left) {
      cause_ = fmt::format("the record is truncated: it needs {} bytes, and {} remain", record.size,
                           left);
    } else if (record.size > index_.limits_.record_size) {
      cause_ = fmt::format("the record has {} bytes, more than the {} that `memory` allows",
                           record.size, text::bytes(index_.limits_.record_size));
    } else if (record.size > std::numeric_limits<std::uint32_t>::max()) {
      cause_ = fmt::format("the record has {} bytes; it must be under 4 GiB", record.size);
    } else {
      return true;
    }
    return false;
  }

  bool take(const Record& record) {
    Source* source = source_of(record);
    if (source == nullptr) return false;
    const std::uint64_t stamp = widener_.widen(source->trail, record.stamp);
    if (stamp < layout_.first_frame) {
      cause_ = layout_.describe_early(record);
      return false;
    }
    source->has_records = true;
    const auto [frame, also_previous, also_next] = layout_.window_of(stamp);
    Zone zone = also_next ? Zone::end : Zone::middle;
    if (also_previous) zone = Zone::start;
    if (run_.size == 0 || run_.frame != frame || run_.source != record.source ||
        zone_of(run_) != zone || run_.size + record.size > index_.limits_.piece_size) {
      end_run();
      run_ = in_zone({.frame = frame, .offset = offset_, .source = record.source}, zone);
      if (index_.limits_.max_jump != 0) watch_clock(record.source, frame);
    }
    run_.size += static_cast<std::uint32_t>(record.size);
    return true;
  }

  void end_run() {
    if (run_.size == 0) return;
    index_.runs_.add(run_);
    const Zone zone = zone_of(run_);
    if (zone == Zone::middle) return;
    Run neighbours = in_zone(run_, zone == Zone::start ? Zone::after : Zone::before);
    neighbours.frame = zone == Zone::start ? run_.frame - 1 : run_.frame + 1;
    index_.runs_.add(neighbours);
  }

  void watch_clock(std::uint32_t source, std::uint64_t frame) {
    constexpr std::size_t most_eras = 64;
    SourceClock& clock = index_.clocks_[source];
    const auto step = watch_.note(source, frame);
    if (step && !step->mends && clock.jumps++ == 0) clock.first_jump = step->jump;
    if (clock.eras.empty() || (step && clock.eras.size() < most_eras)) {
      clock.eras.push_back({frame, frame});
    }
    Era& era = clock.eras.back();
    era = {std::min(era.first, frame), std::max(era.last, frame)};
  }

  Source* source_of(const Record& record) {
    const auto [place, is_new] = sources_.try_emplace(record.source);
    Record& first = place->second.first;
    if (is_new || !first.origin) first = record;
    if (sources_.size() > Message::part_limit) {
      cause_ = describe_too_many_sources();
      return nullptr;
    }
    if (record.origin && record.origin != first.origin) {
      cause_ = layout_.describe_clash(first, record);
      return nullptr;
    }
    // Some detectors put several front ends on one link, so this is no fault.
    if (record.front_end != first.front_end && index_.warning_.empty()) {
      index_.warning_ = fault_at(file_, offset_, describe_mixing(first, record));
    }
    return &place->second;
  }

  FileIndex& index_;
  const os::File& file_;
  const Layout& layout_;
  FileWindow window_;
  Widener widener_;
  detail::ClockWatch watch_;
  std::unordered_map<std::uint32_t, Source> sources_;
  std::uint64_t offset_ = 0;
  Run run_;
  std::string cause_;
};

FileIndex::FileIndex(const os::File& file, const Layout& layout, const IndexLimits& limits)
    : limits_(limits), runs_(limits.runs_in_memory) {
  if (const std::uint64_t wraps = Scan(*this, file, layout, 0).run(); wraps != 0) {
    // The file began just after a wrap, and later showed records from before it.
    runs_ = Sorter<Run>(limits.runs_in_memory);
    sources_.clear();
    clocks_.clear();
    fault_.clear();
    Scan(*this, file, layout, wraps).run();
  }
  runs_.finish();
}

bool FileIndex::next(Piece& piece) {
  const Run* run = runs_.front();
  if (run == nullptr) return false;
  piece.source = run->source;
  piece.frame = run->frame;
  piece.index = next_index_;
  piece.size = 0;
  piece.zone = zone_of(*run);
  piece.runs.clear();
  do {
    piece.runs.push_back(in_zone(*run, Zone{}));
    piece.size += run->size;
    runs_.pop();
    run = runs_.front();
    piece.last = run == nullptr || run->frame != piece.frame || run->source != piece.source;
  } while (!piece.last && zone_of(*run) == piece.zone &&
           piece.size + run->size <= limits_.piece_size && piece.runs.size() < runs_per_piece);
  next_index_ = piece.last ? 0 : piece.index + 1;
  return true;
}

}  // namespace tailrace::formats
