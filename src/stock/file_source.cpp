#include <algorithm>
#include <deque>
#include <map>
#include <optional>

#include "cluster/counters.hpp"
#include "device/runtime.hpp"
#include "formats/file_index.hpp"
#include "formats/file_window.hpp"
#include "stock/devices.hpp"
#include "stock/file_gaps.hpp"
#include "stock/pool_use.hpp"
#include "stock/source_device.hpp"

namespace tailrace::stock {
namespace {

/// Sends a data file's records in frame order.
///
/// Small pieces are read in batches, which may span frames, so that one system call serves many.
class FileSource final : public SourceDevice {
 public:
  void on_connect() override {
    terms_.keeps_own_time = true;
    limits_.max_jump = terms_.max_jump;
    file_ = os::File::for_reading(path_);
    index_.emplace(file_, layout_, limits_);
    share_out(index_->sources());
    if (replica() == 0 && !index_->warning().empty()) detail::warn(*this, index_->warning());
  }

  void on_run_start(std::uint64_t /*run*/) override {
    if (!begun_) return;
    ready_.clear();
    kept_.clear();
    kept_bytes_ = 0;
    index_.emplace(file_, layout_, limits_);
    begun_ = false;  // Not if the indexing has refused the run.
  }

  bool produce() override {
    if (!std::exchange(begun_, true)) {
      resume_at_ = resume_frame();
      if (!restarted()) report_jumps();
      if (terms_.free_running) gaps_.emplace(*this, *index_, own_sources(), terms_.max_jump);
      look_ahead();
    }
    if (ready_.empty() && !has_next_) {
      if (!index_->fault().empty()) throw InputError(index_->fault());
      if (gaps_) gaps_->tell_below(~std::uint64_t{0});
      return false;
    }
    if (gaps_) gaps_->tell_below(next_frame());
    send_frame(next_frame());
    return true;
  }

 private:
  static constexpr std::size_t batch_bytes = std::size_t{512} << 10U;
  static constexpr std::size_t batch_runs = 16384;

  /// A piece near a frame's edge is in two frames, and is read just once if there is room to keep
  /// it.
  enum class Use : std::uint8_t { only, first, second };
  struct Ready : Part {
    Use use = Use::only;
    std::uint64_t offset = 0;
  };

  std::uint64_t next_frame() const {
    return ready_.empty() ? next_.frame : ready_.front().header.frame;
  }

  void report_jumps() {
    constexpr std::size_t most_named = 32;
    std::size_t named = 0;
    for (const auto& [source, clock] : index_->clocks()) {
      if (clock.jumps == 0 || !owns(source)) continue;
      detail::counters_of(*this).clock_jumps.add(clock.jumps);
      if (named++ < most_named) detail::warn(*this, clock.first_jump.describe());
    }
  }

  void send_frame(std::uint64_t frame) {
    std::size_t held = 0;
    while (ready_.empty() ? has_next_ && next_.frame == frame
                          : ready_.front().header.frame == frame) {
      if (ready_.empty()) read_batch(held);
      Ready& part = ready_.front();
      if (part.use == Use::first) kept_[part.offset] = part.payload.share();
      if (part.use == Use::second) {
        part.payload = std::move(kept_.extract(part.offset).mapped());
        kept_bytes_ -= footprint(part.payload.size());
      }
      if (gaps_) gaps_->fill(part.header.source, frame);
      held += footprint(part.payload.size());
      send({std::move(part.header), std::move(part.payload)});
      ready_.pop_front();
    }
  }

  /// `held` is the room taken by what has already been sent of the next piece's frame.
  void read_batch(std::size_t held) {
    const std::uint64_t frame = next_.frame;
    const std::size_t budget = std::min(batch_bytes, limits_.piece_size);
    std::size_t bytes = 0;
    std::size_t runs = 0;
    do {
      bytes += std::max(footprint(next_.size), next_.size);
      runs += next_.runs.size();
      if (held + bytes > limits_.record_size && !std::exchange(warned_, true)) {
        warn_of_large_frame(*this, frame);
      }
      add_to_batch();
      look_ahead();
      // A builder frees none of a frame until it has the end, which must not wait for memory that
      // later frames take.
    } while (has_next_ && bytes + next_.size <= budget && runs < batch_runs &&
             (held == 0 || next_.frame == frame));
    reader_.read(file_);
  }

  void add_to_batch() {
    using formats::Zone;
    Ready& part = ready_.emplace_back();
    part.header = {
        .source = next_.source, .frame = next_.frame, .index = next_.index, .last = next_.last};
    if (next_.zone == Zone::before || next_.zone == Zone::after) part.header.flags = flag::overlap;
    part.offset = next_.runs.front().offset;
    if (next_.zone < Zone::middle && kept_.contains(part.offset)) {
      part.use = Use::second;
      return;
    }
    if (next_.zone > Zone::middle &&
        kept_bytes_ + footprint(next_.size) <= limits_.record_size / 4) {
      part.use = Use::first;
      kept_.try_emplace(part.offset);
      kept_bytes_ += footprint(next_.size);
    }
    part.payload = allocate(next_.size);
    std::span<std::byte> room = part.payload.bytes();
    for (const formats::Run& run : next_.runs) {
      reader_.add(run.offset, room.first(run.size));
      room = room.subspan(run.size);
    }
  }

  void look_ahead() {
    do {
      has_next_ = !own_sources().empty() && index_->next(next_);
      if (gaps_ && has_next_ && next_.frame < resume_at_ && owns(next_.source)) {
        gaps_->fill(next_.source, next_.frame);
      }
    } while (has_next_ && (next_.frame < resume_at_ || !owns(next_.source)));
  }

  const formats::Layout layout_ = layout_option();
  const std::string path_ = input_path_option();
  detail::SourceTerms& terms_ = detail::source_terms_of(*this);
  formats::IndexLimits limits_{
      .piece_size = std::min(formats::IndexLimits().piece_size, detail::memory_of(*this) / 8),
      .record_size = detail::memory_of(*this)};

  os::File file_;
  std::optional<formats::FileIndex> index_;
  formats::ScatterReader reader_;
  std::optional<FileGaps> gaps_;
  std::map<std::uint64_t, Buffer> kept_;  // By offset.
  std::size_t kept_bytes_ = 0;
  std::deque<Ready> ready_;  // Read, and not yet sent.
  formats::Piece next_;      // Not yet read.
  bool has_next_ = false;
  bool begun_ = false;
  bool warned_ = false;
  std::uint64_t resume_at_ = 0;
};

}  // namespace

detail::DeviceType file_source_type() { return detail::device_type<FileSource>(); }

}  // namespace tailrace::stock
