#include "device/neighbours.hpp"

#include <algorithm>

#include "channel/node_core.hpp"
#include "channel/zmq/address.hpp"
#include "device/fairmq/stand_in.hpp"

namespace tailrace::detail {
namespace {

ReceiverTerms terms_of(const ChannelPlan& channel, std::uint32_t replica) {
  return {channel.name_of(replica), replica, channel.overflow, channel.filter, channel.window};
}

/// Whether a Ledger::Debtor is a receiver of that channel.
bool is_on(const std::string& label, const PortPlan& port, const ChannelPlan& channel) {
  const auto names = [&](const char* after) {
    return label.find("'" + channel.device + after) != std::string::npos;
  };
  return label.ends_with("' on " + port.address) && (names("'") || names("/"));
}

}  // namespace

Neighbours::Neighbours(std::shared_ptr<NodeCore> node, const Plan& plan, const Connect& order,
                       const std::shared_ptr<Tether>& tether, const CounterPage& page)
    : node_(std::move(node)),
      replica_(plan.replica),
      follows_stalls_(order.follows_stalls),
      host_timeout_(plan.host_timeout),
      tether_(tether),
      page_(page),
      switchboard_(Switchboard::create(node_->host(), order.reach)),
      dialler_(Dialler::create(node_->host().engine, switchboard_,
                               [tether](const Answer& answer) { tether->send(answer); })) {}

std::shared_ptr<SendEnd> Neighbours::open(const PortPlan& output) {
  if (zmq::is_address(output.address)) {
    return outputs_.emplace_back(Port<SendEnd>{output, SendEnd::open(node_, outside(output))}).end;
  }
  std::vector<ReceiverTerms> receivers;
  for (const ChannelPlan& channel : output.channels) {
    for (std::uint32_t replica = 0; replica < channel.replicas; ++replica) {
      receivers.push_back(terms_of(channel, replica));
    }
  }
  const bool by_frame = output.pattern == Pattern::by_frame;
  const auto call = [dialler = std::weak_ptr(dialler_),
                     address = output.address](const std::string& peer) {
    if (const auto alive = dialler.lock()) alive->call(address, peer);
  };
  const auto counters_of = [channels = output.channels,
                            all = page_.channels()](const std::string& peer) {
    const std::string device = peer.substr(0, peer.find('/'));
    return &all[std::ranges::find(channels, device, &ChannelPlan::device)->end];
  };
  auto end = SendEnd::open(
      node_,
      {.address = output.address,
       .shape = {output.pattern, by_frame ? output.channels.at(0).initial_replicas : 0},
       .at_least_once = output.at_least_once,
       .window = SenderOptions{}.window,
       .follows_stalls = follows_stalls_,
       .compression = output.compression,
       .switchboard = switchboard_,
       .call = call,
       .idle_timeout = output.idle_timeout,
       .takeover_patience = output.takeover_patience,
       .counters_of = counters_of},
      receivers);
  outputs_.push_back({output, end});
  return end;
}

void Neighbours::listen(const std::shared_ptr<ReceiveEnd>& end, const PortPlan& input) {
  if (zmq::is_address(input.address)) return end->listen(outside(input));
  const ChannelPlan& channel = input.channels.at(0);
  std::vector<std::string> senders(channel.replicas);
  for (std::uint32_t replica = 0; replica < channel.replicas; ++replica) {
    senders[replica] = channel.name_of(replica);
  }
  const auto summon = [dialler = std::weak_ptr(dialler_)](const std::string& peer) {
    if (const auto alive = dialler.lock()) alive->summon(peer);
  };
  ChannelCounters* const counters = &page_.channels()[channel.end];
  end->listen({.address = input.address,
               .shape = {input.pattern, 0, replica_},
               .window = channel.window,
               .overflow = channel.overflow,
               .follows_stalls = follows_stalls_,
               .filter = channel.filter,
               .switchboard = switchboard_,
               .call = summon,
               .silence_excused = 2 * host_timeout_,
               .counters_of = [counters](const std::string& /*peer*/) { return counters; }},
              senders);
  inputs_.push_back({input, end});
}

std::map<std::uint32_t, ChannelUsage> Neighbours::usage() const {
  std::map<std::uint32_t, ChannelUsage> all;
  const std::vector<Ledger::Debtor> debtors = node_->debtors(nullptr);
  for (const auto& [port, end] : outputs_) {
    for (const ChannelPlan& channel : port.channels) {
      ChannelUsage& usage = all[channel.end];
      usage.queued = end->queued_on(page_.channels()[channel.end]);
      for (const auto& [label, bytes] : debtors)
        usage.bytes_lent += is_on(label, port, channel) ? bytes : 0;
    }
  }
  return all;
}

void Neighbours::obey(const Order& order, bool missed) {
  if (const auto* const found = std::get_if<Found>(&order)) {
    dialler_->hear(*found);
  } else if (std::holds_alternative<OpenDoor>(order)) {
    open_door();
  } else if (const auto* const summoned = std::get_if<Summoned>(&order)) {
    // Its own senders first, so that it counts as held back until it knows that they are not.
    for (const auto& input : inputs_) input.end->summon_senders();
    for (const auto& output : outputs_) output.end->answer_summons(summoned->name);
  } else if (const auto* const away = std::get_if<Away>(&order)) {
    for (const auto& input : inputs_) input.end->peer_away(away->name);
    for (const auto& output : outputs_) output.end->peer_away(away->name);
  } else if (const auto* const gone = std::get_if<PeerGone>(&order)) {
    obey(*gone);
  } else if (const auto* const resize = std::get_if<Resize>(&order)) {
    obey(*resize);
  } else if (const auto* const retire = std::get_if<Retire>(&order)) {
    for (const auto& output : outputs_) {
      for (const std::string& name : retire->names) output.end->retire_receiver(name);
    }
  } else if (const auto* const hold = std::get_if<HoldFrames>(&order)) {
    // An earlier life may have answered, and then counted a frame that it had to hold.
    for (SendEnd* end : by_frame_to(hold->device)) {
      end->hold_frames([&] { return missed ? 0 : page_.counters().frames_reached.get(); });
    }
  } else if (const auto* const share = std::get_if<ShareFrames>(&order)) {
    for (SendEnd* end : by_frame_to(share->device)) end->share_frames(share->tables, share->keep);
  } else if (std::holds_alternative<RunStep>(order)) {
    for (const auto& output : outputs_) output.end->keep_newest_table();
  }
}

EndInfo Neighbours::outside(const PortPlan& port) {
  node_->border().divert_complaints(
      [tether = tether_](const std::string& text) { tether->send(Warning{text}); });
  return {.address = port.address, .shape = {port.pattern}, .window = SenderOptions{}.window};
}

void Neighbours::obey(const PeerGone& gone) {
  if (gone.name == fairmq::outside_peers) {
    node_->border().end_streams();
    for (const auto& [port, end] : outputs_) {
      if (port.pattern != Pattern::publish) end->expect_no_restarts();
    }
    return;
  }
  dialler_->forget(gone.name);
  for (const auto& input : inputs_) input.end->peer_gone(gone.name, gone.fate);
  for (const auto& output : outputs_) output.end->peer_gone(gone.name, gone.fate);
  if (gone.fate == Fate::lost) switchboard_->cut_off(gone.name);
}

void Neighbours::obey(const Resize& resize) {
  const auto grow = [&](auto& port, auto add) {
    for (ChannelPlan& channel : port.plan.channels) {
      while (channel.device == resize.device && channel.replicas < resize.replicas) {
        add(terms_of(channel, channel.replicas++));
      }
    }
  };
  for (auto& input : inputs_) {
    grow(input,
         [&](const ReceiverTerms& peer) { input.end->expect(input.plan.address, peer.name); });
  }
  for (auto& output : outputs_) {
    grow(output, [&](const ReceiverTerms& peer) { output.end->expect(peer); });
  }
}

void Neighbours::open_door() {
  try {
    tether_->send(DoorOpened{switchboard_->open_door()});
  } catch (const Error& error) {
    // Whoever wants it asks again.
    tether_->send(Warning{std::string("cannot take calls: ") + error.what()});
  }
}

std::vector<SendEnd*> Neighbours::by_frame_to(const std::string& device) const {
  std::vector<SendEnd*> ends;
  for (const auto& [plan, end] : outputs_) {
    if (plan.pattern == Pattern::by_frame && plan.channels.at(0).device == device) {
      ends.push_back(end.get());
    }
  }
  return ends;
}

}  // namespace tailrace::detail
