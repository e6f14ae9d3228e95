#pragma once

// What a node and its channels hold for the sake of asynchronous calls. Thread-safe; the locks are
// leaves. It costs a program that makes no such call nothing.

#include <memory>
#include <mutex>
#include <unordered_map>

#include "os/spin_lock.hpp"

namespace tailrace::detail {

class Cancellable;
class OperationQueue;
class Workers;
namespace reorg {
class Hub;
}  // namespace reorg

/// Something that is made when it is first needed.
template <class T>
class OnDemand {
 public:
  template <class Make>
  T& get(Make make) {
    const std::lock_guard lock(lock_);
    if (!made_) made_ = make();
    return *made_;
  }

 private:
  os::SpinLock lock_;
  std::shared_ptr<T> made_;
};

/// Keeps a node's watches and waiting work alive, and ends them when it closes.
class Errands {
 public:
  Errands() = default;
  Errands(const Errands&) = delete;
  Errands& operator=(const Errands&) = delete;

  /// Returns false if the node is closed.
  bool add(const std::shared_ptr<Cancellable>& errand);
  void remove(const Cancellable& errand) noexcept;
  void close() noexcept;

  OnDemand<OperationQueue> allocations;
  OnDemand<Workers> workers;
  OnDemand<reorg::Hub> reorgs;

 private:
  std::mutex mutex_;
  std::unordered_map<const Cancellable*, std::shared_ptr<Cancellable>> errands_;
  bool closed_ = false;
};

}  // namespace tailrace::detail
