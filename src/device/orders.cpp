#include "device/orders.hpp"

#include <cstdlib>

#include "channel/end.hpp"
#include "device/taps.hpp"

namespace tailrace::detail {

StandingOrders::StandingOrders(const std::shared_ptr<Engine>& engine, os::Fd line) {
  const std::lock_guard lock(mutex_);
  tether_ = Tether::start(engine, std::move(line),
                          {[this](const Order& order) { obey(order); },
                           [this] { lose_supervisor(); }, [this] { check_progress(); }});
}

void StandingOrders::apply_to(const std::shared_ptr<NodeCore>& node) {
  const std::lock_guard lock(mutex_);
  node_ = node;
  tell_ports();
}

void StandingOrders::apply_to(Taps* taps) {
  const std::lock_guard lock(mutex_);
  taps_ = taps;
  tell_taps();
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
    bell_.ring();
    tell_ports();
  } else if (const auto* gone = std::get_if<PeerGone>(&order)) {
    gone_.push_back(*gone);
    tell_ports();
  } else if (const auto* aside = std::get_if<SetAside>(&order)) {
    set_aside_.insert(aside->message);
    any_set_aside_ = true;
  } else if (const auto* set = std::get_if<SetTaps>(&order)) {
    wanted_taps_ = set->taps;
    tell_taps();
  } else if (std::holds_alternative<AskUsage>(order)) {
    const auto node = node_.lock();
    const NodeStats stats = node ? node->stats() : NodeStats{};
    tether_->send(Usage{stats.bytes_allocated + stats.bytes_borrowed, stats.bytes_lent});
  }
}

void StandingOrders::lose_supervisor() {
  obey(SetTaps{});
  obey(Drain{});
  const std::lock_guard lock(mutex_);
  orphaned_ = true;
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
    for (const PeerGone& peer : gone_) end->peer_gone(peer.name, peer.finished);
    if (orphaned_) end->expect_no_restarts();
  }
  gone_.clear();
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
