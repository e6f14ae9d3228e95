// Users' own timers, descriptors and work on a node's engine.

#include <fmt/core.h>

#include <cerrno>
#include <tailrace/async.hpp>

#include "channel/end.hpp"
#include "channel/node_core.hpp"
#include "progress/watcher.hpp"
#include "progress/workers.hpp"

namespace tailrace {
namespace detail {
namespace {

std::shared_ptr<Watcher> watch_on(const Node& node, Watcher::Triggers triggers,
                                  Watcher::Step step) {
  NodeCore& core = *ChannelAccess::core(node);
  return Watcher::start(core.host().engine, core.errands(), std::move(triggers), std::move(step));
}

/// The engine watches a duplicate, so several watches may share a descriptor, and closing it early
/// cannot turn them on whatever takes its number.
std::shared_ptr<Watcher> watch_descriptor(const Node& node, int descriptor, bool for_writing,
                                          Watcher::Step step) {
  os::Fd duplicate = os::duplicate(descriptor);
  if (!duplicate) os::fail(fmt::format("cannot watch the descriptor {}", descriptor));
  try {
    return watch_on(node, {.descriptor = std::move(duplicate), .for_writing_too = for_writing},
                    std::move(step));
  } catch (const os::SystemError& error) {
    if (error.code() != EPERM) throw;
    throw Error(
        fmt::format("cannot watch the descriptor {}: like any ordinary file it is always ready, so "
                    "use offload()",
                    descriptor));
  }
}

/// For a wait that happens once. `start` is called unless the wait is cancelled from the outset.
template <class Start>
Future<> wait_once(const Node& node, Start start) {
  if (Promise::caller_is_cancelled()) {
    const auto cancelled = std::make_shared<PromiseOf<void>>(engine_of(node));
    cancelled->fail(Status::cancelled);
    return FutureAccess::wrap(cancelled);
  }
  const std::shared_ptr<Watcher> watcher = start();
  watcher->cancel_when_dropped();
  return FutureAccess::wrap<void>(watcher);
}

Future<> when_ready(const Node& node, int descriptor, bool for_writing, Deadline deadline) {
  const auto step = [=](Watcher& watcher) -> std::optional<Status> {
    if (os::is_ready(watcher.descriptor(), for_writing)) return Status::ok;
    if (deadline.passed()) return expiry_of(deadline);
    watcher.step_at(deadline);
    return std::nullopt;
  };
  return wait_once(node, [&] { return watch_descriptor(node, descriptor, for_writing, step); });
}

Watch while_ready(const Node& node, int descriptor, bool for_writing,
                  std::function<void()> callback) {
  if (!callback) throw Error("a watch on a descriptor needs a callback");
  auto step = [for_writing, call = std::move(callback)](Watcher& watcher) {
    if (os::is_ready(watcher.descriptor(), for_writing)) {
      call();
      // The engine sees only changes, and the callback may have left something.
      if (os::is_ready(watcher.descriptor(), for_writing)) watcher.step_at(Deadline::immediate());
    }
    return std::nullopt;
  };
  return Watch(watch_descriptor(node, descriptor, for_writing, std::move(step)));
}

}  // namespace

std::shared_ptr<Engine> engine_of(const Node& node) {
  return ChannelAccess::core(node)->host().engine;
}

void start_work(Node& node, const std::shared_ptr<Promise>& promise, std::unique_ptr<Job> job) {
  // A copy, since the work may destroy the node before this returns.
  const std::shared_ptr<Errands> errands = ChannelAccess::core(node)->errands();
  errands->workers.get(Workers::of_process).submit(errands, promise, std::move(job));
}

}  // namespace detail

Watch::Watch(std::shared_ptr<detail::Watcher> watcher) noexcept
    : watcher_(std::move(watcher)), ended_(detail::FutureAccess::wrap<void>(watcher_)) {}

Watch& Watch::operator=(Watch&& other) noexcept {
  Watch old(std::move(other));
  watcher_.swap(old.watcher_);
  std::swap(ended_, old.ended_);
  return *this;
}

void Watch::stop() noexcept {
  if (watcher_ && watcher_->inherited()) detail::abandon(watcher_);
  // A copy, since the callback that is about to be destroyed may own this.
  if (const auto watcher = watcher_) watcher->stop();
}

Future<> after(Node& node, Deadline time) {
  return detail::wait_once(node, [&] {
    return detail::watch_on(node, {.first_step = time},
                            [](detail::Watcher&) { return Status::ok; });
  });
}

Watch every(Node& node, Clock::duration period, std::function<void()> callback) {
  if (period.count() <= 0) throw Error("the period of a timer must be longer than zero");
  if (!callback) throw Error("every() needs a callback");
  const Deadline first(period);
  auto step = [period, due = first.time(),
               call = std::move(callback)](detail::Watcher& watcher) mutable {
    call();
    due += ((Clock::now() - due) / period + 1) * period;
    watcher.step_at(due);
    return std::nullopt;
  };
  return Watch(detail::watch_on(node, {.first_step = first}, std::move(step)));
}

Future<> when_readable(Node& node, int descriptor, Deadline deadline) {
  return detail::when_ready(node, descriptor, false, deadline);
}

Future<> when_writable(Node& node, int descriptor, Deadline deadline) {
  return detail::when_ready(node, descriptor, true, deadline);
}

Watch on_readable(Node& node, int descriptor, std::function<void()> callback) {
  return detail::while_ready(node, descriptor, false, std::move(callback));
}

Watch on_writable(Node& node, int descriptor, std::function<void()> callback) {
  return detail::while_ready(node, descriptor, true, std::move(callback));
}

}  // namespace tailrace
