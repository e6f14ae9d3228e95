// Asynchronous sends, receives and allocations: each is the non-blocking call, made again whenever
// a bell says that it may succeed.

#include <tailrace/async.hpp>

#include "channel/node_core.hpp"
#include "channel/receive_end.hpp"
#include "channel/send_end.hpp"
#include "link/local/ledger.hpp"
#include "progress/operations.hpp"
#include "progress/watcher.hpp"

namespace tailrace {
namespace detail {
namespace {

/// A second handle to an end, which leaves it open when it goes. The user's may move or go first.
template <class Handle>
class SpareHandle {
 public:
  explicit SpareHandle(Handle& original)
      : handle_(ChannelAccess::wrap(ChannelAccess::end(original))) {}
  SpareHandle(const SpareHandle&) = delete;
  SpareHandle& operator=(const SpareHandle&) = delete;
  ~SpareHandle() { ChannelAccess::end(handle_).reset(); }

  Handle* operator->() noexcept { return &handle_; }
  auto& end() noexcept { return *ChannelAccess::end(handle_); }

 private:
  Handle handle_;
};

/// Calls `over` until it returns true, or until the end's bell is sure to ring.
template <class Over>
Operation::Retry try_then_arm(End& end, bool arm, Over over) {
  constexpr unsigned most_tries = 4;
  for (unsigned tries = 0; tries < most_tries; ++tries) {
    if (over()) return std::nullopt;
    if (!arm || !end.ready(true)) return Operation::at_a_ring;
  }
  // The end is ready and yet the call fails: others get there first, or a copy waits for memory.
  return Clock::now() + std::chrono::milliseconds(1);
}

/// Null if the channel has been moved from, or is the parent process's.
std::shared_ptr<Engine> engine_serving(const End* end) {
  return end == nullptr || end->inherited() ? nullptr : end->node().host().engine;
}

class PendingSend final : public OperationOf<Unsent> {
 public:
  PendingSend(Sender& sender, Message&& message)
      : OperationOf(engine_serving(ChannelAccess::end(sender).get())), sender_(sender) {
    result_->message = std::move(message);
  }
  ~PendingSend() override {
    if (!result_->message.empty()) sender_.end().note_abandoned();
  }

 private:
  Retry attempt(bool arm) override {
    const Retry retry = try_then_arm(sender_.end(), arm, [&] {
      try {
        outcome() = sender_->try_send(std::move(result_->message));
      } catch (const Error& error) {
        outcome() = {Status::refused, error.what()};
      }
      return result_.status() != Status::would_block;
    });
    if (!arm || retry != at_a_ring) return retry;
    // An end arms for the message that it last turned away. That may have been another thread's,
    // woken by the same ring and meant for another receiver, so this looks once more in the quiet.
    const Clock::time_point now = Clock::now();
    if (second_look_ && now >= *std::exchange(second_look_, std::nullopt)) return at_a_ring;
    return second_look_ = now + std::chrono::milliseconds(10);
  }

  SpareHandle<Sender> sender_;
  Retry second_look_;
};

class PendingReceive final : public OperationOf<Message> {
 public:
  explicit PendingReceive(Receiver& receiver)
      : OperationOf(engine_serving(ChannelAccess::end(receiver).get())), receiver_(receiver) {
    cancel_when_dropped();
  }
  ~PendingReceive() override {
    if (!result_->empty()) receiver_.end().note_abandoned();
  }

 private:
  Retry attempt(bool arm) override {
    return try_then_arm(receiver_.end(), arm, [&] {
      result_ = receiver_->try_receive();
      return result_.status() != Status::would_block;
    });
  }

  SpareHandle<Receiver> receiver_;
};

class PendingAllocation final : public OperationOf<Buffer> {
 public:
  PendingAllocation(const std::shared_ptr<NodeCore>& node, std::size_t size)
      : OperationOf(node->host().engine), node_(node), size_(size) {
    cancel_when_dropped();
  }

 private:
  Retry attempt(bool arm) override {
    if (arm && !waiting_) waiting_.emplace(*node_->host().ledger);
    result_ = node_->allocate(size_, Deadline::immediate());
    if (result_.status() != Status::would_block) return std::nullopt;
    if (!arm) return at_a_ring;
    node_->host().ledger->collect(true);
    if (Buffer buffer = node_->pool().allocate(size_, Pool::Effort::grow_or_ring);
        !buffer.empty()) {
      result_ = std::move(buffer);
      return std::nullopt;
    }
    if (!stall_) stall_.emplace(node_->stalls(), true);
    return stall_->before_sleep();
  }

  void finish(std::optional<Result<>> failure) noexcept override {
    stall_.reset();
    waiting_.reset();
    if (failure && failure->status() == Status::timeout) {
      failure.emplace(Status::timeout, node_->describe_holders(node_->pool(), size_));
    }
    OperationOf::finish(std::move(failure));
  }

  const std::shared_ptr<NodeCore> node_;
  const std::size_t size_;
  std::optional<Ledger::Waiting> waiting_;
  std::optional<StallNotice> stall_;
};

template <class T>
Future<T> begin_on(End& end, const std::shared_ptr<OperationOf<T>>& operation, Deadline deadline) {
  const auto make_queue = [&] {
    return std::make_shared<OperationQueue>(engine_serving(&end), std::vector{&end.bell()},
                                            pending_limit);
  };
  end.operations.get(make_queue).begin(operation, deadline);
  return FutureAccess::wrap<T>(operation);
}

template <class T>
Future<T> closed_future(T value = {}) {
  const auto promise = std::make_shared<PromiseOf<T>>();
  promise->set(std::move(value));
  promise->fail(Status::closed);
  return FutureAccess::wrap(promise);
}

/// One turn of on_message().
std::optional<Status> hand_out_messages(Watcher& watcher, SpareHandle<Receiver>& receiver,
                                        const std::function<void(Result<Message>)>& callback) {
  do {
    Result<Message> result;
    const Operation::Retry retry = try_then_arm(receiver.end(), true, [&] {
      result = receiver->try_receive();
      return result.status() != Status::would_block;
    });
    if (retry) {
      watcher.step_at(*retry);
      return std::nullopt;
    }
    const Status status = result.status();
    if (status == Status::end_of_stream || status == Status::closed) return status;
    callback(std::move(result));
    if (status == Status::exhausted) {
      // Unlike the others, this failure is there again at once.
      watcher.step_at(std::chrono::milliseconds(50));
      return std::nullopt;
    }
  } while (!watcher.stopping() && Engine::turn_has_time());
  watcher.step_at(Deadline::immediate());
  return std::nullopt;
}

}  // namespace
}  // namespace detail

Future<Unsent> async_send(Sender& sender, Message&& message, Deadline deadline) {
  if (message.empty()) throw Error("a message to be sent has no parts; was it sent already?");
  detail::End* end = detail::ChannelAccess::end(sender).get();
  if (end == nullptr || end->inherited()) return detail::closed_future(Unsent{std::move(message)});
  return detail::begin_on<Unsent>(
      *end, std::make_shared<detail::PendingSend>(sender, std::move(message)), deadline);
}

Future<Message> async_receive(Receiver& receiver, Deadline deadline) {
  detail::End* end = detail::ChannelAccess::end(receiver).get();
  if (end == nullptr || end->inherited()) return detail::closed_future<Message>();
  return detail::begin_on<Message>(*end, std::make_shared<detail::PendingReceive>(receiver),
                                   deadline);
}

Future<Buffer> async_allocate(Node& node, std::size_t size, Deadline deadline) {
  std::shared_ptr<detail::NodeCore> core;
  try {
    core = detail::ChannelAccess::core(node);
  } catch (const Error&) {
    return detail::closed_future<Buffer>();
  }
  const auto make_queue = [&] {
    return std::make_shared<detail::OperationQueue>(
        core->host().engine, std::vector{&core->pool().bell(), &core->host().ledger->bell()},
        pending_limit);
  };
  const auto operation = std::make_shared<detail::PendingAllocation>(core, size);
  core->errands()->allocations.get(make_queue).begin(operation, deadline);
  return detail::FutureAccess::wrap<Buffer>(operation);
}

Watch on_message(Receiver& receiver, std::function<void(Result<Message>)> callback) {
  detail::End* end = detail::ChannelAccess::end(receiver).get();
  if (end == nullptr || end->inherited()) {
    throw Error("cannot watch a channel that has been moved from, or is the parent process's");
  }
  if (!callback) throw Error("on_message() needs a callback");
  os::Fd bell = os::duplicate(end->bell().descriptor());
  if (!bell) os::fail("cannot watch a channel");
  return Watch(detail::Watcher::start(
      detail::engine_serving(end), end->node().errands(), {.descriptor = std::move(bell)},
      [spare = std::make_shared<detail::SpareHandle<Receiver>>(receiver),
       call = std::move(callback)](detail::Watcher& watcher) {
        return detail::hand_out_messages(watcher, *spare, call);
      }));
}

}  // namespace tailrace
