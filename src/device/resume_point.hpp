#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>

#include "cluster/counters.hpp"
#include "message/receipt.hpp"

namespace tailrace::detail {

/// Keeps a source's lowest unacknowledged frame where its supervisor will find it after a crash.
/// With nothing outstanding that is the last frame sent, of which more may follow. Thread-safe.
class ResumePoint : public std::enable_shared_from_this<ResumePoint> {
 public:
  explicit ResumePoint(Counters& counters) : published_(&counters) {}

  /// The point stays at or before `frame` for as long as the receipt lives.
  std::shared_ptr<Receipt> hold(std::uint64_t frame);
  /// The device is going: what is dropped from now on was not delivered.
  void freeze() noexcept;

 private:
  class Hold;
  void release(std::uint64_t frame) noexcept;
  void publish() noexcept;

  std::mutex mutex_;
  Counters* published_;
  std::map<std::uint64_t, std::size_t> outstanding_;
  std::uint64_t latest_ = 0;
  std::uint64_t holds_ = 0;
};

}  // namespace tailrace::detail
