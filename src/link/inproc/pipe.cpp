// A cell of the ring belongs to the sender until [put] passes it, and to the receiver until [taken]
// passes it back. After the receiver's hang-up they are all the sender's. Where the sender may
// drop the oldest, either end empties that cell and claims it under one lock, which is a leaf.

#include "link/inproc/pipe.hpp"

#include <mutex>

#include "link/number_ring.hpp"
#include "message/access.hpp"
#include "message/packing.hpp"

namespace tailrace::detail {
namespace {

constexpr std::size_t pipe_capacity = 4096;

/// One end's hang-up, and the task through which the other end learns of it.
class Farewell {
 public:
  void notify(const std::shared_ptr<Task>& task) {
    const std::lock_guard lock(mutex_);
    task_ = task;
  }
  void say() {
    std::unique_lock lock(mutex_);
    said_ = true;
    const auto task = task_.lock();
    lock.unlock();
    if (task) task->schedule();
  }
  bool said() {
    const std::lock_guard lock(mutex_);
    return said_;
  }

 private:
  std::mutex mutex_;
  std::weak_ptr<Task> task_;
  bool said_ = false;
};

struct Pipe {
  FlowState flow{};
  alignas(line_pair) std::atomic<std::uint64_t> put{0};
  alignas(line_pair) std::array<Message, pipe_capacity> cells;
  std::unique_ptr<NumberRing> acknowledgements;
  os::SpinLock head_lock;
  Farewell senders, receivers;
};

class PipeOut final : public FlowOut {
 public:
  PipeOut(std::shared_ptr<Pipe> pipe, const EndInfo& sender, const EndInfo& receiver,
          const std::string& receiver_name)
      : FlowOut(pipe->flow, pipe_capacity, sender.window), pipe_(std::move(pipe)) {
    open({receiver_name, receiver.shape.index, receiver.overflow, receiver.filter}, receiver.bell,
         receiver.window, receiver.follows_stalls);
  }
  ~PipeOut() override { pipe_->senders.say(); }

  void attach(std::shared_ptr<Task> task) override { pipe_->receivers.notify(task); }
  bool service() override { return !pipe_->receivers.said(); }
  std::string fault() const override { return ""; }

  bool has_room(const Demand& demand) override { return has_credit(1, demand.bytes); }
  Offer offer(const Message& /*message*/, const Demand& demand) override {
    return has_room(demand) ? Offer::ready : Offer::full;
  }
  void put(Message& message, const Demand& demand) override {
    if (MessageAccess::has_receipts(message)) MessageAccess::receipts(message).clear();
    pipe_->cells[put_slots() % pipe_capacity] = std::move(message);
    pipe_->put.store(put_slots() + 1, std::memory_order_release);  // [put]
    count_put(1, demand.bytes);
  }

  bool try_put(Message& message) override {
    const Demand demand{.bytes = message.payload_bytes()};
    if (!has_room(demand)) return false;
    put(message, demand);
    return true;
  }

  std::uint64_t drop_oldest(const Demand& demand) override {
    for (std::uint64_t dropped = 0;; ++dropped) {
      if (fits(1, demand.bytes)) return dropped;
      Message oldest;  // Its buffers go back after the lock has been released.
      const std::lock_guard lock(pipe_->head_lock);
      refresh();
      if (fits(1, demand.bytes)) return dropped;
      oldest = std::move(pipe_->cells[taken_slots() % pipe_capacity]);
      claim(1);
      count_drop(oldest.payload_bytes());
    }
  }

  void take_acknowledgements(std::vector<std::uint32_t>& numbers) override {
    pipe_->acknowledgements->drain(acknowledged_, [&](std::uint32_t n) { numbers.push_back(n); });
  }

  Remains recover() override {
    Remains remains;
    refresh();
    for (std::uint64_t at = taken_slots(); at < put_slots(); ++at) {
      remains.untaken.push_back(std::move(pipe_->cells[at % pipe_capacity]));
    }
    return remains;
  }

 private:
  std::shared_ptr<Pipe> pipe_;
  std::uint32_t acknowledged_ = 0;
};

class PipeIn final : public FlowIn {
 public:
  PipeIn(std::shared_ptr<Pipe> pipe, const EndInfo& sender, const std::string& sender_name,
         bool shares_head)
      : FlowIn(pipe->flow, sender.bell, sender_name),
        pipe_(std::move(pipe)),
        shares_head_(shares_head) {
    if (!pipe_->acknowledgements) return;
    acknowledger_ = std::make_shared<Acknowledger>(
        std::shared_ptr<NumberRing>(pipe_, pipe_->acknowledgements.get()),
        pipe_->flow.acknowledgement_wanted, sender.bell);
  }
  ~PipeIn() override {
    if (acknowledger_) acknowledger_->close();
    pipe_->receivers.say();
  }

  void attach(std::shared_ptr<Task> task) override { pipe_->senders.notify(task); }
  bool service() override { return !pipe_->senders.said(); }
  std::string fault() const override { return ""; }

  bool has_message() noexcept override {
    if (shares_head_) catch_up();
    if (known_put_ <= taken_slots()) known_put_ = pipe_->put.load(std::memory_order_acquire);
    return known_put_ != taken_slots();  // [put]
  }
  std::size_t room_wanted() noexcept override {
    const auto lock = hold_head();
    return has_message() ? room_to_unpack(pipe_->cells[taken_slots() % pipe_capacity]) : 0;
  }
  Take take(Message& message) override {
    auto lock = hold_head();
    if (!has_message()) return Take::nothing;
    Message& cell = pipe_->cells[taken_slots() % pipe_capacity];
    if (acknowledger_) acknowledger_->attach(cell, taken_messages());
    message = std::move(cell);
    if (!shares_head_) return count_take(1, message.payload_bytes());
    claim(1);
    lock.unlock();
    return count_claimed(message.payload_bytes());
  }

 private:
  std::unique_lock<os::SpinLock> hold_head() noexcept {
    return shares_head_ ? std::unique_lock(pipe_->head_lock) : std::unique_lock<os::SpinLock>();
  }

  std::shared_ptr<Pipe> pipe_;
  const bool shares_head_;
  std::shared_ptr<Acknowledger> acknowledger_;
  std::uint64_t known_put_ = 0;
};

}  // namespace

std::pair<std::unique_ptr<OutLink>, std::unique_ptr<InLink>> make_pipe(
    const EndInfo& sender, const std::string& sender_name, const EndInfo& receiver,
    const std::string& receiver_name) {
  const auto pipe = std::make_shared<Pipe>();
  if (sender.at_least_once) pipe->acknowledgements = std::make_unique<NumberRing>();
  return {std::make_unique<PipeOut>(pipe, sender, receiver, receiver_name),
          std::make_unique<PipeIn>(pipe, sender, sender_name,
                                   receiver.overflow == Overflow::drop_oldest)};
}

}  // namespace tailrace::detail
