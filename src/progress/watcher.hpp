#pragma once

// A step that the engine takes again and again for a user: at a time, or when a descriptor changes.
// Thread-safe. Only leaf locks are taken under its own, which is not held during a step.
//
// One thread at a time is busy with a watcher, to take a step or to end it. A request to stop that
// finds it busy is left for that thread. The promise completes last, when the step has been
// destroyed and the descriptor closed.

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <tailrace/detail/promise.hpp>
#include <thread>

#include "progress/engine.hpp"
#include "progress/errands.hpp"

namespace tailrace::detail {

class Watcher final : public PromiseOf<void>, public std::enable_shared_from_this<Watcher> {
 public:
  /// Returns the status to end with, or nothing to go on. Steps may be spurious.
  using Step = std::function<std::optional<Status>(Watcher&)>;

  struct Triggers {
    os::Fd descriptor{};
    bool for_writing_too = false;
    Deadline first_step = Deadline::immediate();
  };

  /// Throws Error if the descriptor cannot be watched.
  static std::shared_ptr<Watcher> start(const std::shared_ptr<Engine>& engine,
                                        const std::shared_ptr<Errands>& errands, Triggers triggers,
                                        Step step);
  Watcher(const std::shared_ptr<Engine>& engine, const std::shared_ptr<Errands>& errands, Step step)
      : PromiseOf(engine), errands_(errands), step_(std::move(step)) {}

  std::shared_ptr<Cancellable> withdraw(Status why) noexcept override;
  /// Cancels, and waits for the end unless this is the thread that is busy.
  void stop() noexcept;

  // For the step.

  bool stopping() const noexcept { return stop_status_ != Status::ok; }
  const os::Fd& descriptor() const noexcept { return descriptor_; }
  void step_at(Deadline time) const;

 private:
  void run();
  void end(Status status) noexcept;

  const std::weak_ptr<Errands> errands_;
  Step step_;
  os::Fd descriptor_;
  std::optional<Task> task_;

  std::mutex busy_mutex_;
  std::thread::id busy_;  ///< Stays set once the watcher has ended.
  std::atomic<Status> stop_status_{Status::ok};
};

}  // namespace tailrace::detail
