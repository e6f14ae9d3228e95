#pragma once

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <string>

#include "common/job.hpp"

namespace bench {

/// Lets two roles wait for each other, asleep and outside the library under test. It is a pair of
/// named pipes in the run's directory.
class Meeting {
 public:
  Meeting(const Job& job, std::size_t role) : Meeting(job, role, 1 - role) {}
  Meeting(const Job& job, std::size_t role, std::size_t other)
      : out_(open_pipe(job, role, other)), in_(open_pipe(job, other, role)) {}
  Meeting(const Meeting&) = delete;
  Meeting& operator=(const Meeting&) = delete;
  ~Meeting() {
    close(out_);
    close(in_);
  }

  /// Waits for the other role's call. Both get the time of the later call, in seconds: network
  /// namespaces share the clock.
  double meet() const {
    const double own = Seconds(Clock::now().time_since_epoch()).count();
    double other = 0;
    require(write(out_, &own, sizeof own) == sizeof own, "cannot write to the other role");
    require(read(in_, &other, sizeof other) == sizeof other, "cannot read from the other role");
    return std::max(own, other);
  }

 private:
  static int open_pipe(const Job& job, std::size_t writer, std::size_t reader) {
    const std::string path =
        job.text("directory") + "/pipe" + std::to_string(writer) + "-" + std::to_string(reader);
    mkfifo(path.c_str(), 0600);  // The other role may have made it.
    const int descriptor = open(path.c_str(), O_RDWR | O_CLOEXEC);
    require(descriptor >= 0, "cannot open a pipe to the other role");
    return descriptor;
  }

  int out_;
  int in_;
};

}  // namespace bench
