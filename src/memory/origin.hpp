#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "memory/segment.hpp"

namespace tailrace::detail {

/// The borrower's end of a socket pair. While any process has it open, the lender at the other end
/// leaves its loans alone.
struct Lease {
  std::uint64_t id = 0;
  std::uint64_t lender = 0;
  os::Fd socket;
};

/// Oldest hop first.
using Leases = std::vector<std::shared_ptr<const Lease>>;

/// A segment, and the leases under which this process reached it: none for its own pool, and one
/// for each hop that a borrowed buffer has made. Whoever lends such a buffer on must pass both on
/// first, and then every change. Thread-safe.
class Origin : public std::enable_shared_from_this<Origin> {
 public:
  struct State {
    std::shared_ptr<Segment> segment;  ///< Null once retired.
    Leases leases;
    std::uint32_t version = 0;
  };
  /// Called after each change, on any thread, with no lock of the origin's held.
  using Watcher = std::function<void()>;

  Origin(std::shared_ptr<Segment> segment, Leases leases)
      : segment_(segment.get()), state_{std::move(segment), std::move(leases)} {}

  /// Needs no lock, but only the holder of a buffer from this origin may call it.
  const Segment& segment() const noexcept { return *segment_; }

  State state() const;
  void watch(std::weak_ptr<const Watcher> watcher);

  /// The new leases must cover every buffer that is still held.
  void replace_leases(Leases leases);
  /// No buffer from this origin is left, here or lent on, and none will come.
  void retire();

 private:
  void announce_change(std::unique_lock<std::mutex>& lock);

  const Segment* segment_;
  mutable std::mutex mutex_;
  State state_;
  std::vector<std::weak_ptr<const Watcher>> watchers_;
};

}  // namespace tailrace::detail
