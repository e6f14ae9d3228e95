#pragma once

#include <deque>
#include <tailrace/async.hpp>
#include <tailrace/call.hpp>
#include <tailrace/when.hpp>

#include "sandbox.hpp"

namespace tailrace::test {

/// Three ranks in this process, all used from the test's own thread.
class ThreeRanks : public Sandbox {
 protected:
  ThreeRanks() {
    for (Group& group : groups) ranks.emplace_back(group);
  }

  /// `function(rank, arguments...)` is served by every rank.
  template <class T, class... Parameter, class Function>
  void define_all(const Remote<T(Parameter...)>& remote, Function function) {
    for (int rank = 0; rank < 3; ++rank) {
      ranks[rank].define(remote, [=](Parameter... given) { return function(rank, given...); });
      ranks[rank].start();
    }
  }

  Node node = make_node({.memory = 64 * mib});
  std::vector<Group> groups = Group::of_threads(node, 3);
  std::deque<Calls> ranks;
};

template <class T>
void expect_failure(const Result<T>& result, Status status, const char* words) {
  EXPECT_EQ(result.status(), status);
  EXPECT_THAT(result.reason(), HasSubstr(words));
}

}  // namespace tailrace::test
