#pragma once

// A device's ends of the topology's channels, and the supervisor's orders about who is at their
// other ends. The device's thread opens them all; after that, obey() gets one call at a time.

#include "channel/receive_end.hpp"
#include "channel/send_end.hpp"
#include "cluster/counters.hpp"
#include "cluster/dialler.hpp"
#include "cluster/tether.hpp"

namespace tailrace::detail {

class Neighbours {
 public:
  Neighbours(std::shared_ptr<NodeCore> node, const Plan& plan, const Connect& order,
             const std::shared_ptr<Tether>& tether, const CounterPage& page);

  std::shared_ptr<SendEnd> open(const PortPlan& output);
  void listen(const std::shared_ptr<ReceiveEnd>& end, const PortPlan& input);

  /// `missed` says that the order came before the ports were open.
  void obey(const Order& order, bool missed);
  /// By ChannelPlan::end, for the channels that it sends on.
  std::map<std::uint32_t, ChannelUsage> usage() const;
  void close() noexcept { switchboard_->close(); }

 private:
  template <class Kind>
  struct Port {
    PortPlan plan;
    std::shared_ptr<Kind> end;
  };

  /// For a port whose peers are ZeroMQ sockets. What they do wrong is only a warning.
  EndInfo outside(const PortPlan& port);
  void obey(const PeerGone& gone);
  void obey(const Resize& resize);
  void open_door();
  /// The outputs that lead to that device by frame.
  std::vector<SendEnd*> by_frame_to(const std::string& device) const;

  const std::shared_ptr<NodeCore> node_;
  const std::uint32_t replica_;
  const bool follows_stalls_;
  const Clock::duration host_timeout_;
  const std::shared_ptr<Tether> tether_;
  const CounterPage& page_;
  const std::shared_ptr<Switchboard> switchboard_;
  const std::shared_ptr<Dialler> dialler_;
  std::vector<Port<SendEnd>> outputs_;
  std::vector<Port<ReceiveEnd>> inputs_;
};

}  // namespace tailrace::detail
