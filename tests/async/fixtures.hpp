#pragma once

#include <tailrace/async.hpp>

#include "sandbox.hpp"

namespace tailrace::test {

/// The ids of this process's threads that have that name.
inline std::vector<std::string> threads_named(const std::string& name) {
  std::vector<std::string> found;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/task")) {
    const std::string id = entry.path().filename();
    if (thread_status(id, "Name") == name) found.push_back(id);
  }
  return found;
}

/// Waits until each of those threads has stayed in one sleep over many looks.
[[nodiscard]] inline bool fall_asleep(const std::string& name) {
  std::string last;
  unsigned unchanged = 0;
  return eventually([&] {
    std::string sleeps;
    bool asleep = true;
    for (const std::string& id : threads_named(name)) {
      sleeps += thread_status(id, "voluntary_ctxt_switches") + " ";
      asleep = asleep && thread_status(id, "State").starts_with('S');
    }
    unchanged = std::exchange(last, sleeps) == sleeps && asleep ? unchanged + 1 : 0;
    return unchanged == 50;
  });
}

inline std::string own_thread_name() { return thread_status(std::to_string(::gettid()), "Name"); }

/// Returns once the callbacks that were due have run.
inline void let_callbacks_run(Node& node) {
  after(node, Deadline::immediate()).then([](Result<>) {}).get(ample).value();
}

/// Holds threads until it is opened.
class Gate {
 public:
  void pass() {
    ++arrived_;
    EXPECT_TRUE(eventually([&] { return open_.load(); }));
  }
  [[nodiscard]] bool holds(std::size_t count) const {
    return eventually([&] { return arrived_ == count; });
  }
  void open() { open_ = true; }

 private:
  std::atomic<std::size_t> arrived_{0};
  std::atomic<bool> open_{false};
};

}  // namespace tailrace::test
