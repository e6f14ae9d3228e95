#pragma once

// Decompressing a message into a node's pool, in three steps: its sizes are checked, room is found
// for all of it at once, and it is decoded. Only the last takes long. Not thread-safe.

#include <array>
#include <optional>
#include <tailrace/error.hpp>
#include <tailrace/message.hpp>
#include <vector>

#include "link/local/ledger.hpp"

namespace tailrace::detail {

class NodeCore;

class Unpacking {
 public:
  /// Allocates no room. `limit` is on the packed parts' decoded sizes, added up; 0 means none but
  /// the pool's.
  Unpacking(NodeCore& node, std::span<const Part> parts, std::size_t limit);

  /// The message cannot be decoded, and run() will say why.
  bool refused() const noexcept { return !verdict_; }
  /// The payload of all its parts, once decoded.
  std::size_t bytes() const noexcept { return bytes_; }

  bool lacks_room() const noexcept { return !refused() && room_.size() < needed_; }
  /// Fails with would_block or exhausted. With `arm`, whatever frees memory next rings a bell that
  /// a RoomWatch hears.
  Result<> reserve(bool arm);
  Result<> wait_for_room(Deadline deadline);

  /// Once it lacks no room, for the same parts. After a failure some may have been decoded.
  Result<> run(std::span<Part> parts);

 private:
  Result<> measure(std::span<const Part> parts, std::size_t limit);

  NodeCore& node_;
  std::vector<std::size_t> sizes_;  ///< Read once, since a faulty sender could change them.
  std::size_t bytes_ = 0;
  std::size_t needed_ = 0;
  Buffer room_;
  Result<> verdict_;
};

/// For as long as it lives, runs a task when an armed Unpacking may find room.
class RoomWatch {
 public:
  RoomWatch(NodeCore& node, const Task& task);
  RoomWatch(const RoomWatch&) = delete;
  RoomWatch& operator=(const RoomWatch&) = delete;
  ~RoomWatch();

  /// Call before each armed try. With no descriptor to spare, the task runs on a timer instead.
  void renew() const;

 private:
  const Task& task_;
  const Ledger::Waiting waiting_;
  std::array<os::Fd, 2> bells_;  ///< Duplicates, since the engine gives each to one task.
  bool deaf_ = false;
};

}  // namespace tailrace::detail
