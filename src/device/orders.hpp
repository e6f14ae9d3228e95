#pragma once

// The orders that may come at any moment, as state for the device's thread to look at. They arrive
// on the engine's thread, possibly before the device has a node. Thread-safe.

#include <atomic>
#include <mutex>
#include <set>

#include "channel/node_core.hpp"
#include "cluster/counters.hpp"
#include "cluster/tether.hpp"

namespace tailrace::detail {

class Liaison;
class Neighbours;
class Taps;

class StandingOrders {
 public:
  StandingOrders(const std::shared_ptr<Engine>& engine, os::Fd line);
  StandingOrders(const StandingOrders&) = delete;
  StandingOrders& operator=(const StandingOrders&) = delete;
  ~StandingOrders() { tether_->stop(); }

  Tether& tether() const noexcept { return *tether_; }
  const std::shared_ptr<Tether>& shared_tether() const noexcept { return tether_; }
  const std::shared_ptr<Liaison>& liaison() const noexcept { return liaison_; }

  /// The node's ports are all open: they are told of earlier orders, and of later ones until
  /// withdraw().
  void apply_to(const std::shared_ptr<NodeCore>& node, Neighbours& neighbours, Taps& taps);
  void withdraw();
  /// For an end whose peers the supervisor does not know, and so never reports as gone: from the
  /// drain on, it waits for none that is absent.
  void give_up_at_drain(const std::shared_ptr<End>& end);
  /// Without its supervisor, the process exits once these counters have stood still for long.
  void exit_if_stuck(std::shared_ptr<const CounterPage> page);
  /// Without its supervisor, the process exits at once: now, if that has gone already.
  void exit_if_orphaned();

  /// Relaxed: the bell orders it for a sleeper, and others only need to see it soon.
  bool draining() const noexcept { return draining_.load(std::memory_order_relaxed); }
  /// Whether the numbered run is being stopped, or has been. Relaxed, as above.
  bool halted() const noexcept { return halted_.load(std::memory_order_relaxed); }
  /// Whether there is an order for the device's own thread, or draining has begun, since the last
  /// take_chores(). Relaxed, as above.
  bool has_chores() const noexcept { return has_chores_.load(std::memory_order_relaxed); }
  std::vector<Order> take_chores();
  /// Rung for each of those.
  const os::Bell& bell() const noexcept { return bell_; }
  bool is_set_aside(const MessageId& message);

 private:
  void obey(const Order& order);
  void obey(const RunStep& step);
  void tell_neighbours(const Order& order);
  void add_chore(const Order& order);
  void lose_supervisor();
  void exit_if_fenced() const;
  void check_progress();
  void tell_ports();
  void tell_taps();

  const os::Bell bell_;
  std::atomic<bool> draining_{false};
  std::atomic<bool> halted_{false};
  std::atomic<bool> has_chores_{false};
  std::atomic<bool> any_set_aside_{false};
  std::atomic<bool> fenced_{false};

  std::mutex mutex_;
  std::weak_ptr<NodeCore> node_;
  Neighbours* neighbours_ = nullptr;
  std::vector<Order> missed_;  ///< For the neighbours, before there were any.
  std::vector<Order> chores_;
  std::vector<std::weak_ptr<End>> unsupervised_;  ///< Not yet told of a drain.
  Taps* taps_ = nullptr;
  std::vector<TapPlan> wanted_taps_;
  std::set<MessageId> set_aside_;
  bool orphaned_ = false;
  std::shared_ptr<const CounterPage> page_;
  std::uint64_t progress_ = 0;
  Clock::time_point progress_seen_{};
  std::shared_ptr<Tether> tether_;
  std::shared_ptr<Liaison> liaison_;
};

}  // namespace tailrace::detail
