#pragma once

#include <atomic>

namespace tailrace::os {

/// Tells the core that this thread is spinning.
inline void relax() noexcept {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

/// A sequentially consistent fence. GCC makes its own on the top of the stack, and the function's
/// return then has to wait for it. This one leaves the word that it touches as it was, too.
inline void full_fence() noexcept {
#if defined(__x86_64__)
  asm volatile("lock orl $0, -64(%%rsp)" : : : "memory", "cc");
#else
  std::atomic_thread_fence(std::memory_order_seq_cst);
#endif
}

/// Lets another thread have this core, if one wants it.
void yield() noexcept;

/// A lock for one process's short critical sections. Unlike std::mutex it is released by a plain
/// store, so its holder does not wait for its writes to reach a peer's core.
class SpinLock {
 public:
  [[gnu::always_inline]] void lock() noexcept {
    if (!try_lock()) [[unlikely]]
      lock_contended();
  }
  bool try_lock() noexcept { return !held_.exchange(true, std::memory_order_acquire); }
  void unlock() noexcept { held_.store(false, std::memory_order_release); }

 private:
  void lock_contended() noexcept;

  std::atomic<bool> held_{false};
};

}  // namespace tailrace::os
