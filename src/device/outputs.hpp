#pragma once

#include <memory>
#include <vector>

#include "channel/send_end.hpp"
#include "cluster/counters.hpp"
#include "device/declaration.hpp"
#include "device/hold_ups.hpp"
#include "device/latency_sampler.hpp"
#include "device/neighbours.hpp"
#include "device/orders.hpp"
#include "device/outflow.hpp"

namespace tailrace::detail {

/// A device's named output ports: sending on their channels, waiting for their receivers, and
/// counting both. For the device's own thread alone.
class Outputs {
 public:
  Outputs(NodeCore& node, Neighbours& neighbours, const StandingOrders& orders, const Plan& plan,
          const Declaration& declared, const CounterPage& page);

  std::size_t size() const noexcept { return ports_.size(); }
  bool is_connected(std::size_t port) const noexcept { return ports_[port].end != nullptr; }
  bool is_by_frame(std::size_t port) const noexcept { return ports_[port].by_frame; }
  bool is_at_least_once(std::size_t port) const noexcept { return ports_[port].at_least_once; }
  bool any_at_least_once() const noexcept { return any_at_least_once_; }
  bool wants(std::size_t port, const Header& header) const {
    return is_connected(port) && ports_[port].end->wants(header);
  }

  void introduce(Outflow& outflow, const Start& order) const;
  /// On a connected port. It waits for credit, unless the outflow drops frames.
  void send(std::size_t index, Message& message, Outflow& outflow);
  /// Brings Counters::bytes_copied up to date, whatever made the copies.
  void count_copies();

  /// Opens a link to every receiver.
  void call_receivers();
  /// Frame ids may begin afresh.
  void forget_last_frames();
  /// Whether all that was sent has been taken, and if `acknowledged` that too. It does not wait.
  bool have_delivered(bool acknowledged);
  /// Ends every stream, and waits until all has been delivered.
  void finish();
  /// Once the node has hung up.
  void count_losses();

 private:
  struct Port {
    std::shared_ptr<SendEnd> end;  ///< Null if it has no channel.
    const PortPlan* plan = nullptr;
    bool at_least_once = false;
    bool by_frame = false;
    SenderCounts counted;
    HoldUps hold_ups;
    LatencySampler sampler;
    std::vector<ChannelCounters*> in_the_way;  ///< Of the latest wait for credit.
  };

  void wait_to_send(Port& port, Message& message, Gauge& gauge);
  void wait_for_delivery();
  void count(Port& port);

  NodeCore& node_;
  const StandingOrders& orders_;
  const CounterPage& page_;
  Counters& counters_ = page_.counters();
  std::vector<Port> ports_;
  bool any_at_least_once_ = false;
  std::uint64_t copied_counted_ = 0;
};

}  // namespace tailrace::detail
