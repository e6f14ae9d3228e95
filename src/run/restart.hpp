#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "cluster/protocol.hpp"

namespace tailrace::runner {

/// Decides whether, and how soon, one replica is started again.
class RestartPolicy {
 public:
  explicit RestartPolicy(std::uint32_t limit) : limit_(limit) {}

  /// Counts a restart and returns the wait before it, or nothing once the limit is reached.
  std::optional<std::chrono::milliseconds> after_death(Clock::duration lived, bool made_progress);
  std::uint32_t restarts() const noexcept { return restarts_; }

 private:
  static constexpr std::chrono::milliseconds shortest{10};
  static constexpr std::chrono::milliseconds longest{1000};

  std::uint32_t limit_;
  std::uint32_t restarts_ = 0;
  std::chrono::milliseconds wait_ = shortest;
};

/// A message that a device is no longer given.
struct Poison {
  std::size_t device = 0;
  detail::MessageId message;
  std::uint32_t tries = 0;
};

/// Counts the crashes that each message has caused in each device, over all its replicas.
class PoisonLedger {
 public:
  /// Returns true when this crash is the one that sets the message aside.
  bool count_try(std::size_t device, const detail::MessageId& message, std::uint32_t max_tries);
  /// In a new run, the same ids name other messages.
  void forget_tries() noexcept { tries_.clear(); }
  const std::vector<Poison>& set_aside() const noexcept { return set_aside_; }

 private:
  std::map<std::pair<std::size_t, detail::MessageId>, std::uint32_t> tries_;
  std::vector<Poison> set_aside_;
};

}  // namespace tailrace::runner
