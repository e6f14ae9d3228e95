#include "os/spin_lock.hpp"

#include <sched.h>

#include <chrono>
#include <thread>

namespace tailrace::os {

void yield() noexcept { ::sched_yield(); }

void SpinLock::lock_contended() noexcept {
  constexpr unsigned spins = 64;
  constexpr unsigned yields = 16;
  for (unsigned tries = 0;; ++tries) {
    // Relaxed: only the exchange takes the lock.
    if (!held_.load(std::memory_order_relaxed) &&
        !held_.exchange(true, std::memory_order_acquire)) {
      return;
    }
    if (tries < spins) {
      relax();
    } else if (tries < spins + yields) {
      yield();
    } else {
      // Yielding never lets a holder of lower priority run.
      std::this_thread::sleep_for(std::chrono::microseconds(50));
    }
  }
}

}  // namespace tailrace::os
