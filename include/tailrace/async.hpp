#pragma once

// Operations that a node's engine finishes while the application computes. All are thread-safe.
// Callbacks run on the engine's thread, one at a time and with no lock held, and must not block.
// Closing a channel or a node ends what is pending on it with Status::closed.

#include <cstddef>
#include <functional>
#include <memory>
#include <tailrace/future.hpp>
#include <tailrace/node.hpp>

namespace tailrace::detail {
class Watcher;
}  // namespace tailrace::detail

#pragma GCC visibility push(default)
namespace tailrace {

/// The most operations that may be pending on one end of a channel, or on one pool. One more fails
/// at once with Status::would_block.
inline constexpr std::size_t pending_limit = 4096;

/// What a send gives. After a failure, `result->message` is the message, untouched.
struct Unsent {
  Message message;
};

/// Each is done at once if it can be and none is pending before it, and otherwise in its turn.
///
/// A send whose future is dropped goes on; if it then fails, it counts as `undelivered`. Throws
/// Error if the message has no parts. One that Sender::send() would throw for is Status::refused.
Future<Unsent> async_send(Sender& sender, Message&& message, Deadline deadline = Deadline::never());
/// Dropping the future cancels the receive. A message that had come already counts as `dropped`.
[[nodiscard]] Future<Message> async_receive(Receiver& receiver,
                                            Deadline deadline = Deadline::never());
[[nodiscard]] Future<Buffer> async_allocate(Node& node, std::size_t size,
                                            Deadline deadline = Deadline::never());

/// Succeeds at that time, and no sooner.
[[nodiscard]] Future<> after(Node& node, Deadline time);

/// Each succeeds when a read, or a write, would not block; that includes an error or a hang-up.
/// The engine holds a duplicate meanwhile. Throws Error if the descriptor cannot be waited for.
[[nodiscard]] Future<> when_readable(Node& node, int descriptor,
                                     Deadline deadline = Deadline::never());
[[nodiscard]] Future<> when_writable(Node& node, int descriptor,
                                     Deadline deadline = Deadline::never());

namespace detail {
void start_work(Node& node, const std::shared_ptr<Promise>& promise, std::unique_ptr<Job> job);
std::shared_ptr<Engine> engine_of(const Node& node);
}  // namespace detail

/// A callback that is called again and again, until this goes. One thread at a time.
class [[nodiscard]] Watch {
 public:
  Watch() noexcept = default;
  /// For the library's use.
  explicit Watch(std::shared_ptr<detail::Watcher> watcher) noexcept;
  Watch(Watch&& other) noexcept = default;
  Watch& operator=(Watch&& other) noexcept;
  ~Watch() { stop(); }

  /// Afterwards the callback is not running, has been destroyed, and will not run again. From the
  /// callback itself, that holds once it has returned.
  void stop() noexcept;

  /// Says why the calls ended: `cancelled`, `closed`, `end_of_stream`, or the callback's exception.
  Future<>& ended() noexcept { return ended_; }

 private:
  std::shared_ptr<detail::Watcher> watcher_;
  Future<> ended_;
};

/// Calls back with each message, and with each failure that leaves the channel usable.
Watch on_message(Receiver& receiver, std::function<void(Result<Message>)> callback);

/// Calls back once a period, without drift. Periods that the engine missed are left out.
Watch every(Node& node, Clock::duration period, std::function<void()> callback);

/// Each calls back for as long as when_readable(), or when_writable(), would succeed at once.
Watch on_readable(Node& node, int descriptor, std::function<void()> callback);
Watch on_writable(Node& node, int descriptor, std::function<void()> callback);

/// Calls `function()` on a worker thread, on an idle core near the caller if there is one. It may
/// block, and may return what a callback of then() may. It can be cancelled until it has begun.
template <class Function>
Future<detail::ValueOf<Function>> offload(Node& node, Function function) {
  auto to = std::make_shared<detail::PromiseOf<detail::ValueOf<Function>>>(detail::engine_of(node));
  auto kept = std::make_unique<Function>(std::move(function));
  detail::start_work(node, to, detail::make_job([to, own = std::move(kept)]() mutable {
                       detail::fulfil(to, std::move(own), [](Function& call) { return call(); });
                     }));
  return detail::FutureAccess::wrap(std::move(to));
}

}  // namespace tailrace
#pragma GCC visibility pop
