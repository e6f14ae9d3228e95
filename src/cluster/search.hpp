#pragma once

// How a member fetches the versions that it lacks. It asks one member after another, and goes on to
// the next when one has answered or is slow, so a paused one costs it only a moment. A slow answer
// still counts when it comes. Its owner makes one call at a time, and none blocks.

#include <functional>
#include <map>
#include <set>

#include "cluster/roster.hpp"
#include "progress/engine.hpp"

namespace tailrace::detail {

class Search {
 public:
  struct Need {
    Stamp lowest = 0;  ///< Anything older is of no use.
    Stamp enough = 0;  ///< This ends the search for the name.
  };
  using Needs = std::map<std::string, Need>;

  /// Replaces what is sought. Members that have answered are asked again if any of it is new, or,
  /// with `insist`, if the last search came to nothing.
  void seek(Needs needs, bool insist);
  void found(const std::string& name, Stamp stamp);
  /// Whether anything is sought, and somebody may yet have it.
  bool active() const noexcept { return !needs_.empty() && !exhausted_; }

  /// Takes the answers that have come.
  void collect(const std::function<void(Edition)>& keep);
  /// Asks whoever is next. The task is run when there may be more to do.
  void advance(const Roster& roster, const Task& task);

 private:
  bool ask(const Roster& roster, const Task& task, const std::string& member);
  void start_afresh();

  Needs needs_;
  /// Requests of an earlier search are under "": their answers may be all that is left of a holder.
  std::multimap<std::string, os::Fd> asked_;
  std::set<std::string> answered_;
  std::set<std::string> put_off_;  ///< Could not be asked, or broke off; tried again after a rest.
  Clock::time_point next_{};
  Clock::duration rest_{};
  bool exhausted_ = false;
};

}  // namespace tailrace::detail
