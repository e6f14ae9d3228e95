#pragma once

// The work of the suite `frames`, written once for both contenders. Sources write every byte of
// their fragments until the sink, which reads every byte of each frame, has timed enough.

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cstdint>
#include <vector>

#include "common/job.hpp"
#include "common/payload.hpp"

namespace bench {

inline constexpr std::uint32_t source_count = 4;
inline constexpr std::uint32_t builder_count = 2;

inline std::uint64_t stamp_of(std::uint64_t frame, std::uint32_t source) {
  return frame * source_count + source;
}

/// All the processes of a run share those of one name.
class Flag {
 public:
  Flag(const Job& job, const char* name) {
    const int file = open((job.text("directory") + "/" + name).c_str(), O_RDWR | O_CREAT, 0600);
    require(file >= 0 && ftruncate(file, sizeof *flag_) == 0, "cannot make a flag");
    void* page = mmap(nullptr, sizeof *flag_, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    require(page != MAP_FAILED, "cannot map a flag");
    close(file);
    flag_ = static_cast<std::atomic<bool>*>(page);
  }

  void raise() { *flag_ = true; }
  bool raised() const { return *flag_; }

 private:
  std::atomic<bool>* flag_;
};

/// The sink's side: checks that each frame comes whole and once, and times a stretch of them.
class Tally {
 public:
  explicit Tally(const Job& job)
      : size_(job.number("size")), timed_(job.number("milliseconds")), stop_(job, "stop") {}

  /// A frame's fragments, in the order of their sources.
  void read(const std::byte* data, std::size_t size) {
    require(size == size_, "a fragment has the wrong size");
    const std::uint64_t stamp = read_payload(data, size);
    if (next_source_ == 0) frame_ = stamp / source_count;
    require(stamp == stamp_of(frame_, next_source_), "a fragment is in the wrong frame");
    next_source_ = (next_source_ + 1) % source_count;
    if (next_source_ == 0) count_frame();
  }

  /// The sources stop at different frames, so the last few lack some.
  void pass_over_incomplete() const { require(stop_.raised(), "a frame is incomplete"); }

  /// Reports frames a second.
  void finish() const {
    require(stop_.raised(), "the stream ended early");
    require(frames_ == seen_.size(), "a frame is missing");
    report(rate_);
  }

 private:
  void count_frame() {
    if (frame_ >= seen_.size()) seen_.resize(frame_ + 1);
    require(!seen_[frame_], "a frame is repeated");
    seen_[frame_] = true;
    if (++frames_ % 8 != 1 || stop_.raised()) return;
    const Clock::time_point now = Clock::now();
    if (frames_ == 1) since_ = now;
    // The warm-up is as long as the timed stretch, since every queue has to fill first.
    if (now - since_ < timed_) return;
    if (untimed_ != 0) {
      rate_ = static_cast<double>(frames_ - untimed_) / Seconds(now - since_).count();
      stop_.raise();
    }
    untimed_ = frames_;
    since_ = now;
  }

  const std::size_t size_;
  const std::chrono::milliseconds timed_;
  Flag stop_;
  std::vector<bool> seen_;
  std::uint64_t frame_ = 0;
  std::uint32_t next_source_ = 0;
  std::uint64_t frames_ = 0;
  std::uint64_t untimed_ = 0;
  Clock::time_point since_;
  double rate_ = 0;
};

}  // namespace bench
