#pragma once

#include "os/thread_local.hpp"

namespace tailrace::detail {

/// While one lives, this thread is waiting for something that another thread may have to do. A pool
/// that is told of that can let another of its threads run.
class Blocking {
 public:
  class Observer {
   public:
    virtual ~Observer() = default;
    virtual void note_blocked(bool blocked) noexcept = 0;
  };
  static constinit inline TAILRACE_FAST_THREAD_LOCAL Observer* observer = nullptr;

  Blocking() noexcept {
    if (observer != nullptr) observer->note_blocked(true);
  }
  Blocking(const Blocking&) = delete;
  Blocking& operator=(const Blocking&) = delete;
  ~Blocking() {
    if (observer != nullptr) observer->note_blocked(false);
  }
};

}  // namespace tailrace::detail
