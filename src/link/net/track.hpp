#pragma once

// A rail that has joined a link, and the frames that are part of the way through it in each
// direction. Not thread-safe: it is under its session's lock.

#include <algorithm>
#include <array>
#include <optional>
#include <tailrace/rail.hpp>

#include "link/net/table.hpp"

namespace tailrace::detail::net {

class Track {
 public:
  /// `task` may be watching the rail.
  Track(std::unique_ptr<Rail> joined, std::size_t place, const Task& task)
      : index(place), task_(task), rail_(std::move(joined)) {}
  ~Track() { cut_off(); }
  Track(const Track&) = delete;
  Track& operator=(const Track&) = delete;

  Rail& rail() const noexcept { return *rail_; }
  /// Hangs up at once, so that the rail touches no memory after this. The track is then closing.
  void cut_off() noexcept {
    if (rail_) task_.unwatch(rail_->descriptor());
    rail_.reset();
    closing = true;
  }

  // Writing. A load is a few frames that go together; the next is put on when it has gone.

  bool loaded() const noexcept { return !pieces_.empty(); }
  /// Begins a frame with a copy of the head, and of what little content is given.
  void add_head(const FrameHead& head, std::span<const std::byte> content = {});
  /// Adds a frame whose head is in place, in memory that hold() keeps.
  void add_frame(std::span<const std::byte> frame);
  void add_content(std::span<const std::byte> bytes) { pieces_.push_back(bytes); }
  void hold(std::shared_ptr<const void> memory) { held_.push_back(std::move(memory)); }
  /// Returns whether the load has gone. After a failure it never has, and reading says why.
  bool write();
  bool write_failed() const noexcept { return write_failed_; }
  std::uint64_t frames_added() const noexcept { return frames_added_; }

  // Reading. Each call returns false if it has to wait, and throws RailError if the rail has ended.

  bool read_head();
  const FrameHead& head() const noexcept { return head_; }
  bool has_target() const noexcept { return has_target_; }
  /// The content goes to `content`.
  void keep_content();
  /// The content goes to that place in a body, which is held meanwhile.
  void land_content(const Buffer& body, std::size_t offset);
  void discard_content();
  bool discarding() const noexcept { return discarding_; }
  /// Whether a chunk is on its way into a body.
  bool landing() const noexcept { return !body_.empty(); }
  bool read_content();
  /// As Rail::arm().
  bool arm() const { return rail_->arm(std::max<std::size_t>(unread_, 1)); }
  /// The chunk has been read.
  void let_body_go() noexcept { body_ = {}; }
  void next_frame();
  std::uint64_t frames_read() const noexcept { return frames_read_; }
  std::uint64_t bytes_moved() const noexcept { return bytes_read_ + bytes_written_; }

  /// Whether anything has been read since the last call.
  bool heard_from() noexcept { return std::exchange(bytes_heard_, bytes_read_) != bytes_read_; }

  const std::size_t index;
  ByteRun content;
  bool owes_standing = true;
  bool starved = false;  ///< The frame being read waits for memory.
  bool closing = false;
  unsigned quiet_beats = 0;

 private:
  void aim(std::span<std::byte> target);

  const Task& task_;
  std::vector<Rail::Bytes> pieces_;
  std::size_t next_piece_ = 0;
  std::array<std::byte, 2 * read_ahead> heads_{};
  std::size_t heads_used_ = 0;
  std::vector<std::shared_ptr<const void>> held_;
  std::uint64_t frames_added_ = 0;
  std::uint64_t bytes_written_ = 0;
  bool write_failed_ = false;

  std::array<std::byte, read_ahead> ahead_{};  ///< Starts where the next frame does.
  std::size_t fetched_ = 0;
  FrameHead head_;
  bool has_head_ = false;
  bool has_target_ = false;
  bool discarding_ = false;
  std::span<std::byte> target_;
  std::size_t unread_ = 0;
  Buffer body_;
  std::uint64_t frames_read_ = 0;
  std::uint64_t bytes_read_ = 0;
  std::uint64_t bytes_heard_ = 0;

  std::unique_ptr<Rail> rail_;
};

}  // namespace tailrace::detail::net
