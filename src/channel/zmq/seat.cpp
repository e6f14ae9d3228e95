#include "channel/zmq/seat.hpp"

#include "message/access.hpp"

namespace tailrace::detail::zmq {

class Seat::Out final : public OutLink {
 public:
  Out(std::shared_ptr<Seat> seat, const EndInfo& end, Overflow overflow)
      : seat_(std::move(seat)),
        hatch_(seat_->hatch_.get()),
        publishes_(end.shape.pattern == Pattern::publish),
        terms_{.name = seat_->name_, .overflow = overflow, .window = end.window} {
    if (hatch_ != nullptr) hatch_->note_carrier(true, true);
  }
  ~Out() override {
    if (hatch_ != nullptr) hatch_->note_carrier(true, false);
  }

  void attach(std::shared_ptr<Task> task) override { seat_->notify(task); }
  bool service() override { return !seat_->vacant_; }
  const ReceiverTerms* terms() const noexcept override { return &terms_; }
  std::string fault() const override { return ""; }

  /// One that carries nothing must neither hold a publisher up, nor take a pusher's turn.
  bool has_room(const Demand& demand) override {
    return hatch_ != nullptr ? hatch_->has_room(demand) : publishes_;
  }
  Offer offer(const Message& /*message*/, const Demand& demand) override {
    return has_room(demand) ? Offer::ready : Offer::full;
  }
  void put(Message& message, const Demand& demand) override {
    hatch_ != nullptr ? hatch_->put(message, demand) : MessageAccess::clear(message);
  }
  bool try_put(Message& message) override {
    const Demand demand = Demand::of(message);
    if (!has_room(demand)) return false;
    put(message, demand);
    return true;
  }

  void arm(bool patient) override {
    if (hatch_ != nullptr) hatch_->arm_sender(patient);
  }
  std::uint64_t queued() override { return hatch_ != nullptr ? hatch_->queued() : 0; }
  Remains recover() override {
    return {hatch_ != nullptr ? hatch_->take_back() : std::vector<Message>(), seat_->undelivered_};
  }

  // ZeroMQ has no word for these.
  Credit credit() override { return {.window = ~std::size_t{0}, .slot_limit = ~std::size_t{0}}; }
  void end() override {}
  void say_goodbye() override {}
  void take_acknowledgements(std::vector<std::uint32_t>& /*numbers*/) override {}
  void arm_for_acknowledgement() override {}
  void note_drop() override {}
  void note_stall(const Stall& /*stall*/, bool /*wake*/) override {}

 private:
  const std::shared_ptr<Seat> seat_;
  Hatch* const hatch_;
  const bool publishes_;
  const ReceiverTerms terms_;
};

class Seat::In final : public InLink {
 public:
  explicit In(std::shared_ptr<Seat> seat) : seat_(std::move(seat)), hatch_(seat_->hatch_.get()) {
    if (hatch_ != nullptr) hatch_->note_carrier(false, true);
  }
  ~In() override {
    if (hatch_ != nullptr) hatch_->note_carrier(false, false);
  }

  void attach(std::shared_ptr<Task> task) override { seat_->notify(task); }
  bool service() override { return !seat_->vacant_; }
  const std::string& sender() const noexcept override { return seat_->name_; }
  std::string fault() const override { return ""; }

  Take take(Message& message) override {
    return hatch_ != nullptr && hatch_->take(message) ? Take::message : Take::nothing;
  }
  bool has_message() noexcept override { return hatch_ != nullptr && hatch_->has_message(); }
  bool ended() const noexcept override { return hatch_ != nullptr && hatch_->ended(); }
  bool said_goodbye() const noexcept override { return false; }
  void arm() noexcept override {
    if (hatch_ != nullptr) hatch_->arm_receiver();
  }
  std::uint64_t dropped() const noexcept override {
    return hatch_ != nullptr ? hatch_->dropped() : 0;
  }
  Stall stall() const noexcept override { return {}; }

 private:
  const std::shared_ptr<Seat> seat_;
  Hatch* const hatch_;
};

void Seat::link_sender(const EndInfo& end, Overflow overflow) {
  end.adopt_out(std::make_unique<Out>(shared_from_this(), end, overflow));
}

void Seat::link_receiver(const EndInfo& end) {
  end.adopt_in(std::make_unique<In>(shared_from_this()));
}

void Seat::notify(const std::shared_ptr<Task>& task) {
  const std::lock_guard lock(mutex_);
  tasks_.push_back(task);
}

void Seat::vacate(std::uint64_t undelivered) {
  undelivered_ = undelivered;
  vacant_ = true;
  std::unique_lock lock(mutex_);
  const auto tasks = tasks_;
  lock.unlock();
  for (const auto& weak : tasks) {
    if (const auto task = weak.lock()) task->schedule();
  }
}

}  // namespace tailrace::detail::zmq
