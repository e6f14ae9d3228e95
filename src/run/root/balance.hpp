#pragma once

#include <cstdint>
#include <optional>
#include <tailrace/deadline.hpp>
#include <vector>

namespace tailrace::runner {

/// How much of a by-frame channel each receiver should get, so that none sets the pace for all.
///
/// Senders can tell which receiver holds them up, but not by how much: one that is 1% slower than
/// the rest fills its queue just as one that is ten times slower does. So the cuts start small, and
/// deepen while the same receiver is blamed. Shares creep back while nobody is.
class Balance {
 public:
  explicit Balance(std::size_t receivers) : weights_(receivers, 1) {}

  /// A new receiver has a full share.
  void resize(std::size_t receivers) { weights_.resize(receivers, 1); }
  void remove(std::uint32_t receiver) { weights_.at(receiver) = 0; }

  /// Each returns whether the shares have changed.
  bool blame(std::uint32_t receiver, Clock::time_point now);
  bool relax(Clock::time_point now);
  Clock::time_point relax_at() const noexcept { return relax_at_; }

  /// As in FrameTable. Empty if every receiver has been removed.
  std::vector<std::uint16_t> slots() const;

 private:
  struct Streak {
    unsigned length = 0;
    Clock::time_point last{};
  };

  std::vector<double> weights_;  ///< The greatest is 1.
  std::vector<Streak> streaks_;
  Clock::time_point relax_at_ = Clock::time_point::max();
};

}  // namespace tailrace::runner
