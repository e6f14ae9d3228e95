#pragma once

#include <cstddef>
#include <utility>

#include "os/thread_local.hpp"

namespace tailrace::detail {

/// Keeps up to `Capacity` spare objects for each thread, so that the fast path takes no lock and
/// does not reach the heap. T has a member `T* next_spare`. An object may be given back on any
/// thread, even one that is ending.
template <class T, std::size_t Capacity>
class ThreadCache {
 public:
  static T* take() { return has_spare() ? take_spare() : new T; }
  static void give(T* item) noexcept { has_room() ? keep(item) : keep_first_or_delete(item); }

  // The same in steps that call nothing, for code that cannot afford to save its registers.
  static bool has_spare() noexcept { return spares.first != nullptr; }
  static T* take_spare() noexcept {
    ++spares.room;
    return std::exchange(spares.first, spares.first->next_spare);
  }
  static bool has_room() noexcept { return spares.room != 0; }
  static void keep(T* item) noexcept {
    item->next_spare = std::exchange(spares.first, item);
    --spares.room;
  }

 private:
  // Trivial, so that reaching it needs no guard. The first give() on a thread arranges clean-up.
  struct Spares {
    T* first;
    std::size_t room;
    bool opened;
  };
  struct Cleaner {
    ~Cleaner() {
      while (spares.first != nullptr) delete take();
      spares.room = 0;
    }
  };

  [[gnu::noinline]] static void keep_first_or_delete(T* item) noexcept {
    if (spares.opened) return delete item;
    static thread_local const Cleaner cleaner;
    spares = {nullptr, Capacity, true};
    keep(item);
  }

  static constinit inline TAILRACE_FAST_THREAD_LOCAL Spares spares{};
};

}  // namespace tailrace::detail
