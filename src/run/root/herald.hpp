#pragma once

#include <functional>
#include <set>

#include "cluster/tree.hpp"
#include "run/root/census.hpp"

namespace tailrace::runner {

/// Makes the root's decrees, keeps the state that they lead to, and gathers their answers.
class Herald {
 public:
  struct Handlers {
    /// Every host has the decree, and those that it concerns have answered or been lost.
    std::function<void(const Done& all)> done;
    Clock::duration patience = Clock::duration::max();
    /// That has taken too long. Returns whether to go on waiting.
    std::function<bool()> late{};
  };

  Herald(const Topology& topology, RunState state, const Census& census, detail::Tree& tree)
      : topology_(topology), state_(std::move(state)), census_(census), tree_(tree) {}

  const RunState& state() const noexcept { return state_; }
  void decree(const Decree& decree);
  /// For the `errand` of the next decree.
  std::uint64_t new_errand() noexcept { return ++last_errand_; }
  /// As decree(), for the latest errand. The handlers are called from tick().
  void decree(const Decree& decree, Handlers handlers);
  /// As that, for the decrees that have been made already.
  void when_all_know(std::function<void()> then);

  void hear(Rank from, const Done& done);
  void lose(Rank host);
  /// Returns when to call again at the latest.
  Clock::time_point tick();

 private:
  struct Errand {
    Handlers handlers;
    std::uint64_t broadcast = 0;
    Clock::time_point late_at = Clock::time_point::max();
    std::set<Rank> owing{};
    Done sum{};
  };

  const Topology& topology_;
  RunState state_;
  const Census& census_;
  detail::Tree& tree_;
  std::uint64_t last_errand_ = 0;
  std::map<std::uint64_t, Errand> errands_;
};

}  // namespace tailrace::runner
