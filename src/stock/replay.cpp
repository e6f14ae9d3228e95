#include <algorithm>
#include <compare>
#include <optional>
#include <set>

#include "device/runtime.hpp"
#include "formats/recording_set.hpp"
#include "formats/sorter.hpp"
#include "stock/devices.hpp"
#include "stock/pool_use.hpp"
#include "stock/source_device.hpp"

namespace tailrace::stock {
namespace {

/// Sends a recording's messages again, in frame order and then in the order recorded.
class Replay final : public SourceDevice {
 public:
  /// Refuses a file that is no recording while the topology is still being checked.
  Replay() {
    if (option<std::string>("path") == "-" || os::is_named_pipe(path_)) {
      reject_option("path", "a replay sorts its recording, so it cannot read a pipe");
    }
    try {
      const formats::RecordingSet files({path_});
      // By the time that it connects, a sink may have made more that match.
      for (const auto& member : files.members()) paths_.push_back(member.path);
    } catch (const InputError& error) {
      reject_option("path", error.what());
    }
  }

  void on_connect() override {
    const std::set<std::uint32_t> sources = scan();
    share_out(std::vector(sources.begin(), sources.end()));
    if (replica() != 0) return;
    for (const std::string& gap : files_->gaps()) detail::warn(*this, gap);
  }

  void on_run_start(std::uint64_t /*run*/) override {
    if (begun_) scan();
    begun_ = false;  // Not if the scan has refused the run.
  }

  bool produce() override {
    if (!std::exchange(begun_, true)) {
      while (places_.front() != nullptr && places_.front()->frame < resume_frame()) places_.pop();
    }
    if (places_.front() == nullptr || own_sources().empty()) {
      if (!files_->fault().empty()) throw InputError(files_->fault());
      return false;
    }
    const std::uint64_t frame = places_.front()->frame;
    frame_room_ = 0;
    while (places_.front() != nullptr && places_.front()->frame == frame) {
      const Place place = *places_.front();
      while (places_.front() != nullptr && *places_.front() == place) places_.pop();
      send_from(place);
    }
    return true;
  }

 private:
  /// A record that has parts of a frame.
  struct Place {
    std::uint64_t frame;
    std::uint64_t record;
    auto operator<=>(const Place&) const = default;
  };

  /// Fills places_, and returns the sources.
  std::set<std::uint32_t> scan() {
    files_.emplace(paths_);
    places_ = formats::Sorter<Place>();
    recorded_ = {};
    std::set<std::uint32_t> sources;
    for (formats::RecordedMessage message; files_->next(message);) {
      std::optional<std::uint64_t> frame;
      for (const formats::RecordedPart& part : message.parts) {
        sources.insert(part.header.source);
        if (frame != part.header.frame) places_.add({part.header.frame, message.offset});
        frame = part.header.frame;
      }
    }
    places_.finish();
    return sources;
  }

  /// Sends the record's parts that belong to the frame, and to this replica's sources.
  void send_from(const Place& place) {
    if (recorded_.offset != place.record) files_->read_again(place.record, recorded_);
    Message message;
    std::size_t room = 0;
    for (const formats::RecordedPart& part : recorded_.parts) {
      if (part.header.frame != place.frame || !owns(part.header.source)) continue;
      const std::size_t needed = footprint(part.stored_size) == 0 ? 0 : room + part.stored_size;
      if (needed > memory_) fail_to_fit(*this, place.frame, needed);
      if (frame_room_ + needed > memory_ && !std::exchange(warned_, true)) {
        warn_of_large_frame(*this, place.frame);
      }
      Buffer payload = allocate(part.stored_size);
      room += footprint(part.stored_size);
      payloads_.add(formats::RecordingSet::within_file(part.offset), payload.bytes());
      message.add(part.header, std::move(payload));
    }
    payloads_.read(files_->file_at(place.record));
    frame_room_ += room;
    if (!message.empty()) send(std::move(message));
  }

  const std::string path_ = path_option("path");
  const std::size_t memory_ = detail::memory_of(*this);

  std::vector<std::string> paths_;
  std::optional<formats::RecordingSet> files_;
  formats::Sorter<Place> places_;
  formats::RecordedMessage recorded_;
  formats::ScatterReader payloads_;
  std::size_t frame_room_ = 0;  // What the earlier messages of this frame take in the pool.
  bool begun_ = false;
  bool warned_ = false;
};

}  // namespace

detail::DeviceType replay_type() { return detail::device_type<Replay>(); }

}  // namespace tailrace::stock
