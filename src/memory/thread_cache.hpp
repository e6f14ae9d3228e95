#pragma once

#include <cstddef>

namespace tailrace::detail {

/// Keeps up to `Capacity` spare objects for each thread, so that the fast path takes no lock and
/// does not reach the heap. T has a member `T* next_spare`. An object may be given back on any
/// thread, even one that is ending.
template <class T, std::size_t Capacity>
class ThreadCache {
 public:
  static T* take() {
    T* item = spares.first;
    if (item == nullptr) return new T;
    spares.first = item->next_spare;
    ++spares.room;
    return item;
  }

  static void give(T* item) noexcept {
    if (spares.room == 0 && !open()) {
      delete item;
      return;
    }
    item->next_spare = spares.first;
    spares.first = item;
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

  [[gnu::noinline]] static bool open() noexcept {
    if (spares.opened) return false;
    static thread_local const Cleaner cleaner;
    spares = {nullptr, Capacity, true};
    return true;
  }

  static constinit inline thread_local Spares spares{};
};

}  // namespace tailrace::detail
