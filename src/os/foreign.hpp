#pragma once

#include <csignal>
#include <vector>

namespace tailrace::os {

/// Lives while another's library sets itself up, and holds that to our own habits. Threads that
/// this thread starts meanwhile never receive a signal, and descriptors that the process opens
/// meanwhile do not pass to the programs that it runs.
class ForeignSetUp {
 public:
  ForeignSetUp();
  ForeignSetUp(const ForeignSetUp&) = delete;
  ForeignSetUp& operator=(const ForeignSetUp&) = delete;
  ~ForeignSetUp();

  /// The descriptors opened so far. It finds none without /proc.
  std::vector<int> opened() const;

 private:
  std::vector<int> descriptors_;
  sigset_t signals_{};
};

}  // namespace tailrace::os
