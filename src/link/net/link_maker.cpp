// The link contract, over sessions. A handle leaves its session behind, to say goodbye.

#include "link/net/link_maker.hpp"

#include <fmt/core.h>

#include "link/net/inbound.hpp"
#include "link/net/outbound.hpp"

namespace tailrace::detail::net {
namespace {

/// A smaller body costs less to send again than to hand from one subscriber to another.
constexpr std::size_t smallest_rider = 4096;

class NetOut final : public OutLink {
 public:
  NetOut(std::shared_ptr<Outbound> session, const Party& receiver)
      : session_(std::move(session)),
        terms_{receiver.node, receiver.index, static_cast<Overflow>(receiver.overflow),
               receiver.filter, session_->terms.window},
        host_(receiver.host) {}
  ~NetOut() override { session_->leave(); }

  void attach(std::shared_ptr<Task> task) override { session_->attach(task); }
  bool service() override { return !session_->over(); }
  const ReceiverTerms* terms() const noexcept override {
    return session_->open() ? &terms_ : nullptr;
  }
  std::string fault() const override { return session_->fault(); }

  bool silent() override { return session_->silent(); }
  bool has_room(const Demand& demand) override { return session_->has_room(demand); }
  Offer offer(const Message& /*message*/, const Demand& demand) override {
    if (!session_->could_ever_take(demand)) return Offer::too_large;
    return has_room(demand) ? Offer::ready : Offer::full;
  }
  void put(Message& message, const Demand& demand) override {
    session_->put(message, demand, std::exchange(ride_, {}), riders_);
    riders_.clear();
  }
  bool try_put(Message& message) override { return session_->try_put(message); }
  void end() override { session_->end(); }
  void say_goodbye() override { session_->say_goodbye(); }

  std::uint64_t far_host(const Demand& demand) const noexcept override {
    const bool worth_it = demand.loans != 0 && demand.bytes >= smallest_rider;
    return worth_it && session_->may_ride() ? host_ : 0;
  }
  void ride_with(OutLink& link) override {
    auto& carrier = static_cast<NetOut&>(link);
    if (carrier.riders_.size() == rider_limit) return;
    carrier.riders_.push_back({session_->terms.id, session_->next_number()});
    ride_ = {carrier.session_->carriage(), carrier.session_->next_number()};
  }

  void arm(bool /*patient*/) override { session_->arm(); }
  std::uint64_t queued() override { return session_->queued(); }
  Credit credit() override { return session_->credit(); }
  void take_acknowledgements(std::vector<std::uint32_t>& numbers) override {
    session_->take_acknowledgements(numbers);
  }
  void arm_for_acknowledgement() override {}  // They come in batches, and each rings.
  void note_drop() override { session_->note_drop(); }
  void note_stall(const Stall& stall, bool /*wake*/) override { session_->note_stall(stall); }
  Remains recover() override { return session_->recover(); }

 private:
  const std::shared_ptr<Outbound> session_;
  const ReceiverTerms terms_;
  const std::uint64_t host_;
  Ride ride_;
  std::vector<Rider> riders_;
};

class NetIn final : public InLink {
 public:
  explicit NetIn(std::shared_ptr<Inbound> session) : session_(std::move(session)) {}
  ~NetIn() override { session_->leave(); }

  void attach(std::shared_ptr<Task> task) override { session_->attach(task); }
  bool service() override { return !session_->over(); }
  const std::string& sender() const noexcept override { return session_->terms.peer; }
  std::string fault() const override { return session_->fault(); }

  Take take(Message& message) override { return session_->take(message); }
  bool has_message() noexcept override { return session_->has_message(); }
  bool ended() const noexcept override { return session_->ended(); }
  bool said_goodbye() const noexcept override { return session_->said_goodbye(); }
  void arm() noexcept override { session_->arm(); }

  std::uint64_t dropped() const noexcept override { return session_->dropped(); }
  Stall stall() const noexcept override { return session_->stall(); }

 private:
  const std::shared_ptr<Inbound> session_;
};

}  // namespace

std::shared_ptr<Session> LinkMaker::make(SessionTerms terms, const Party& own, const Party& peer,
                                         const EndInfo* owner) {
  const Party& sender = own.sends ? own : peer;
  const Party& receiver = own.sends ? peer : own;
  // What is on its way has to fit in the receiver's pool, beside what the application is holding.
  terms.window =
      std::min(receiver.window != 0 ? receiver.window : sender.window, receiver.memory / 2);
  terms.at_least_once = sender.at_least_once;
  terms.follows_stalls = receiver.follows_stalls;
  terms.give_up_after = give_up_after_;
  if (!own.sends) {
    terms.silence_excused = owner->silence_excused;
    terms.overdraws = owner->overdraws;
    const auto session = std::make_shared<Inbound>(std::move(terms), host_, own.host != 0);
    session->start(host_.engine);
    owner->adopt_in(std::make_unique<NetIn>(session));
    return session;
  }
  const auto session = std::make_shared<Outbound>(std::move(terms), receiver.memory);
  session->start(host_.engine);
  {
    const std::lock_guard lock(mutex_);
    std::erase_if(senders_, [](const auto& old) { return old.expired(); });
    senders_.push_back(session);
  }
  auto link = std::make_unique<NetOut>(session, receiver);
  owner != nullptr ? owner->adopt_out(std::move(link)) : link->end();
  return session;
}

template <class Visit>
void LinkMaker::for_each_sender(Visit visit) {
  const std::lock_guard lock(mutex_);
  for (const auto& weak : senders_) {
    if (const auto session = weak.lock()) visit(*session);
  }
}

void LinkMaker::flush() {
  for_each_sender([](Outbound& session) { session.flush(); });
}

void LinkMaker::collect(bool arm) {
  for_each_sender([&](Outbound& session) { session.collect(arm); });
}

void LinkMaker::add_debtors(const BlockOwner* pool, std::vector<Ledger::Debtor>& debtors) {
  for_each_sender([&](Outbound& session) {
    const std::size_t bytes = session.bytes_kept(pool);
    if (bytes != 0)
      debtors.push_back(
          {fmt::format("'{}' on {}", session.terms.peer, session.terms.address), bytes});
  });
}

}  // namespace tailrace::detail::net
