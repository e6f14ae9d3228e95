#pragma once

#include <functional>
#include <list>

#include "cluster/tree.hpp"
#include "run/root/census.hpp"

namespace tailrace::runner {

using Done = detail::tree::Answer;

/// Makes the root's decrees, keeps the state that they lead to, and gathers their answers.
class Herald {
 public:
  struct Handlers {
    /// Every host has answered, or been lost.
    std::function<void(const Done& all)> done;
    Clock::duration patience = Clock::duration::max();
    /// That has taken too long. Returns whether to go on waiting.
    std::function<bool()> late{};
  };

  Herald(RunState state, detail::Tree& tree) : state_(std::move(state)), tree_(tree) {}

  const RunState& state() const noexcept { return state_; }
  void decree(const Decree& decree);
  /// For the `errand` of the next decree.
  std::uint64_t new_errand() const noexcept { return tree_.received() + 1; }
  /// As decree(), for one with an errand. The handlers are called from tick().
  void decree(const Decree& decree, Handlers handlers);
  /// As that, for the decrees that have been made already.
  void when_all_know(std::function<void()> then);

  /// Returns when to call again at the latest.
  Clock::time_point tick();

 private:
  struct Errand {
    Handlers handlers;
    std::uint64_t broadcast = 0;
    Clock::time_point late_at = Clock::time_point::max();
    bool asks = false;
  };

  RunState state_;
  detail::Tree& tree_;
  std::list<Errand> errands_;
};

}  // namespace tailrace::runner
