#pragma once

// A region's slices, and the thread that calls them back. Thread-safe.
//
// A slice's last handle goes on any thread, often under a channel's or a lender's lock, so it only
// joins a queue, under a leaf lock. The region's own thread takes it from there, and calls back
// exactly once with no lock held. That thread keeps this alive until the handle has gone and the
// last slice is back; then it retires the origin, and ends.

#include <condition_variable>
#include <exception>
#include <list>
#include <map>
#include <mutex>
#include <tailrace/region.hpp>
#include <thread>

#include "memory/block.hpp"
#include "memory/origin.hpp"

namespace tailrace::detail {

class RegionCore final : public BlockOwner {
 public:
  /// `memory` lies within the segment.
  static std::shared_ptr<RegionCore> start(std::shared_ptr<Segment> segment,
                                           std::span<std::byte> memory, Region::Callback on_return);

  std::span<std::byte> memory() const noexcept { return memory_; }
  bool writable() const noexcept { return writable_; }
  bool inherited() const noexcept { return generation_ != fork_generation; }

  Buffer lend(const RegionSlice& slice);
  Result<> wait(Deadline deadline);
  /// The handle has gone. If no slice is out, all is cleared up by the time this returns.
  void close() noexcept;

 private:
  struct Out : Block {
    RegionSlice slice;
    std::list<Out>::iterator place;
  };

  void take_back(Block& block) noexcept override;
  void call_back_until_closed();
  void check_free(const RegionSlice& slice) const;
  bool settled() const noexcept { return out_.empty() && back_.empty() && !calling_; }

  const std::uint32_t generation_ = fork_generation;
  std::shared_ptr<Origin> origin_;
  std::span<std::byte> memory_;
  bool writable_ = false;
  Region::Callback on_return_;  ///< The thread's.
  std::thread thread_;          ///< The handle's.

  std::mutex mutex_;
  std::condition_variable work_;
  std::condition_variable settling_;
  std::list<Out> out_;
  std::list<Out> back_;
  std::map<std::size_t, std::size_t> busy_;  ///< Offset and size of those in both lists, if any.
  bool calling_ = false;
  bool closed_ = false;
  std::exception_ptr failure_;
};

}  // namespace tailrace::detail
