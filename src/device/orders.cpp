#include "device/orders.hpp"

#include <cstdlib>

#include "channel/end.hpp"
#include "device/neighbours.hpp"
#include "device/taps.hpp"
#include "workers/liaison.hpp"

namespace tailrace::detail {

StandingOrders::StandingOrders(const std::shared_ptr<Engine>& engine, os::Fd line) {
  const std::lock_guard lock(mutex_);
  tether_ = Tether::start(engine, std::move(line),
                          {[this](const Order& order) { obey(order); },
                           [this] { lose_supervisor(); }, [this] { check_progress(); }});
  liaison_ = std::make_shared<Liaison>(tether_);
}

void StandingOrders::apply_to(const std::shared_ptr<NodeCore>& node, Neighbours& neighbours,
                              Taps& taps) {
  const std::lock_guard lock(mutex_);
  node_ = node;
  neighbours_ = &neighbours;
  taps_ = &taps;
  for (const Order& order : std::exchange(missed_, {})) neighbours.obey(order, true);
  tell_ports();
  tell_taps();
}

void StandingOrders::withdraw() {
  const std::lock_guard lock(mutex_);
  neighbours_ = nullptr;
  taps_ = nullptr;
}

std::vector<Order> StandingOrders::take_chores() {
  const std::lock_guard lock(mutex_);
  has_chores_ = false;
  return std::exchange(chores_, {});
}

void StandingOrders::add_chore(const Order& order) {
  chores_.push_back(order);
  has_chores_ = true;
  bell_.ring();
}

void StandingOrders::give_up_at_drain(const std::shared_ptr<End>& end) {
  const std::lock_guard lock(mutex_);
  std::erase_if(unsupervised_, [](const auto& old) { return old.expired(); });
  unsupervised_.push_back(end);
  tell_ports();
}

void StandingOrders::exit_if_stuck(std::shared_ptr<const CounterPage> page) {
  const std::lock_guard lock(mutex_);
  page_ = std::move(page);
}

bool StandingOrders::is_set_aside(const MessageId& message) {
  if (!any_set_aside_.load(std::memory_order_relaxed)) return false;  // The mutex orders the set.
  const std::lock_guard lock(mutex_);
  return set_aside_.contains(message);
}

void StandingOrders::obey(const Order& order) {
  const std::lock_guard lock(mutex_);
  if (std::holds_alternative<Drain>(order)) {
    draining_ = true;
    add_chore(order);
    tell_ports();
  } else if (std::holds_alternative<Pause>(order) || std::holds_alternative<SetOption>(order)) {
    add_chore(order);
  } else if (const auto* step = std::get_if<RunStep>(&order)) {
    obey(*step);
  } else if (const auto* aside = std::get_if<SetAside>(&order)) {
    set_aside_.insert(aside->message);
    any_set_aside_ = true;
  } else if (const auto* set = std::get_if<SetTaps>(&order)) {
    wanted_taps_ = set->taps;
    tell_taps();
  } else if (const auto* packed = std::get_if<PackedNote>(&order)) {
    liaison_->hear(*packed);
  } else if (std::holds_alternative<AskUsage>(order)) {
    const auto node = node_.lock();
    const NodeStats stats = node ? node->stats() : NodeStats{};
    Usage usage{stats.bytes_allocated + stats.bytes_borrowed, stats.bytes_lent};
    if (neighbours_ != nullptr) usage.channels = neighbours_->usage();
    tether_->send(usage);
  } else {
    tell_neighbours(order);
    if (const auto* hold = std::get_if<HoldFrames>(&order)) tether_->send(Obeyed{hold->errand});
  }
}

void StandingOrders::obey(const RunStep& step) {
  halted_ = step.stage >= RunStage::halt;
  // Here, so that it keeps its place among the orders that set messages aside and change tables.
  if (step.stage == RunStage::start) {
    set_aside_.clear();
    tell_neighbours(step);
  }
  add_chore(step);
}

void StandingOrders::tell_neighbours(const Order& order) {
  neighbours_ != nullptr ? neighbours_->obey(order, false) : missed_.push_back(order);
}

void StandingOrders::exit_if_orphaned() {
  const std::lock_guard lock(mutex_);
  fenced_ = true;
  if (orphaned_) exit_if_fenced();
}

/// Its frames are about to go to others, and it would pass on its parts of them as incomplete.
void StandingOrders::exit_if_fenced() const {
  if (!fenced_) return;
  liaison_->clear_up();
  std::_Exit(1);
}

void StandingOrders::lose_supervisor() {
  exit_if_fenced();
  obey(SetTaps{});
  obey(Drain{});
  const std::lock_guard lock(mutex_);
  exit_if_fenced();  // The device may have started meanwhile.
  orphaned_ = true;
  liaison_->hang_up();
  progress_seen_ = Clock::now();
  tell_ports();
}

void StandingOrders::check_progress() {
  constexpr auto patience = std::chrono::seconds(30);
  const std::lock_guard lock(mutex_);
  if (!page_) return;
  const Counters& counters = page_->counters();
  const std::uint64_t progress = counters.messages_in.get() + counters.messages_out.get();
  if (std::exchange(progress_, progress) != progress) progress_seen_ = Clock::now();
  // Nobody is left to stop this process, and its own thread may be the thing that is stuck.
  if (Clock::now() - progress_seen_ > patience) std::_Exit(1);
}

void StandingOrders::tell_ports() {
  const auto node = node_.lock();
  if (!node) return;
  for (const auto& end : node->ends()) {
    if (orphaned_) end->expect_no_restarts();
  }
  if (!draining_) return;
  for (const auto& weak : std::exchange(unsupervised_, {})) {
    if (const auto end = weak.lock()) end->expect_no_restarts();
  }
}

void StandingOrders::tell_taps() {
  if (taps_ == nullptr) return;
  if (std::string fault = taps_->set(wanted_taps_); !fault.empty()) {
    tether_->send(Warning{std::move(fault)});
  }
}

}  // namespace tailrace::detail
