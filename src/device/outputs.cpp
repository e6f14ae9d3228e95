#include "device/outputs.hpp"

#include <algorithm>
#include <utility>

#include "channel/node_core.hpp"
#include "device/timing.hpp"

namespace tailrace::detail {
namespace {

/// A short wait, as for a link that is opening, is not worth a busy signal unless the fill is.
Result<> send_or_raise_busy(SendEnd& end, Message& message, Gauge& gauge) {
  gauge.look();
  if (gauge.running() && !gauge.busy()) {
    Result<> sent = end.send(message, std::chrono::milliseconds(20));
    if (sent.status() != Status::timeout) return sent;
    gauge.raise();
  }
  return end.send(message, Deadline::never());
}

}  // namespace

Outputs::Outputs(NodeCore& node, Neighbours& neighbours, const StandingOrders& orders,
                 const Plan& plan, const Declaration& declared, const CounterPage& page)
    : node_(node), orders_(orders), page_(page), ports_(declared.outputs.size()) {
  for (const PortPlan& channel : plan.outputs) {
    const auto& names = declared.outputs;
    Port& port = ports_.at(std::find(names.begin(), names.end(), channel.port) - names.begin());
    port.at_least_once = channel.at_least_once;
    any_at_least_once_ |= channel.at_least_once;
    port.by_frame = channel.pattern == Pattern::by_frame;
    port.plan = &channel;
    port.sampler = LatencySampler(channel);
    port.end = neighbours.open(channel);
  }
}

void Outputs::introduce(Outflow& outflow, const Start& order) const {
  for (const Port& port : ports_) {
    const auto& names = order.ports_to_builders;
    outflow.add_port(port.end.get(),
                     port.end && std::ranges::find(names, port.plan->port) != names.end());
  }
}

void Outputs::send(std::size_t index, Message& message, Outflow& outflow) {
  Port& port = ports_[index];
  if (const std::uint64_t frame = message[0].header.frame;
      port.by_frame && frame >= counters_.frames_reached.get()) {
    counters_.frames_reached.set(std::max(frame, frame + 1));
  }
  // The express way copies nothing, so the device's own copies need a look only now and then.
  if (port.sampler.consider(message)) count_copies();
  outflow.gauge().note_message(message);
  const auto count_express = [&](std::size_t bytes) {
    counters_.messages_out.add();
    counters_.bytes_out.add(bytes);
    if (!port.at_least_once) counters_.entrusted.add();
  };
  if (!port.end->send_express(message, count_express)) {
    const Result<> sent = port.end->send(message, Deadline::immediate());
    if (sent.status() != Status::would_block) {
      sent.value();
    } else {
      outflow.drops_frames() ? outflow.defer(index, message)
                             : wait_to_send(port, message, outflow.gauge());
    }
    count(port);
  }
  outflow.gauge().check();
}

void Outputs::wait_to_send(Port& port, Message& message, Gauge& gauge) {
  const Blocked blocked(counters_, &Counters::credit_ns);
  const std::uint64_t frame = message[0].header.frame;
  if (const std::vector<ChannelPlan>& channels = port.plan->channels; channels.size() == 1) {
    port.in_the_way = {&page_.channels()[channels[0].end]};
  } else {
    port.in_the_way.clear();
    port.end->find_full(port.in_the_way);
  }
  for (ChannelCounters* channel : port.in_the_way) channel->blocked_ns.start(blocked.start());
  const Result<> sent = send_or_raise_busy(*port.end, message, gauge);
  const Clock::time_point now = Clock::now();
  for (ChannelCounters* channel : port.in_the_way) channel->blocked_ns.stop(now);
  sent.value();
  if (!port.plan->balanced) return;
  if (const auto slow = port.hold_ups.add(port.end->receiver_of(frame), blocked.start(), now)) {
    orders_.tether().send(HeldUp{port.plan->channels.at(0).device, *slow});
  }
}

void Outputs::count(Port& port) {
  const SenderCounts now = port.end->counts();
  const SenderCounts before = std::exchange(port.counted, now);
  counters_.messages_out.add(now.messages - before.messages);
  counters_.bytes_out.add(now.bytes - before.bytes);
  counters_.dropped.add(now.dropped - before.dropped);
  counters_.lost.add(now.undelivered - before.undelivered);
  const auto entrusted = [&](const SenderCounts& stats) {
    return stats.copies - stats.dropped - stats.undelivered - stats.unheard - stats.filtered;
  };
  if (!port.at_least_once) counters_.entrusted.add(entrusted(now) - entrusted(before));
  count_copies();
}

void Outputs::count_copies() {
  const std::uint64_t copied = node_.bytes_copied();
  counters_.bytes_copied.add(copied - std::exchange(copied_counted_, copied));
}

void Outputs::forget_last_frames() {
  for (const Port& port : ports_) {
    if (port.end) port.end->forget_last_frame();
  }
}

bool Outputs::have_delivered(bool acknowledged) {
  bool all = true;
  for (Port& port : ports_) {
    if (!port.end) continue;
    all = port.end->has_delivered(acknowledged) && all;
    count(port);
  }
  return all;
}

void Outputs::call_receivers() {
  for (const Port& port : ports_) {
    if (port.end) port.end->call_everyone();
  }
}

/// A receiver with no link learns of the end only when this device has finished, and an idle worker
/// only when the others have taken their last. But a device downstream may keep what it has, or
/// leave those others unread, until it hears from them all. So a long wait links them, and says
/// that nothing more will come.
void Outputs::wait_for_delivery() {
  const Deadline soon = std::chrono::milliseconds(100);
  const auto owed_after = [&](Deadline deadline) {
    return std::ranges::any_of(ports_, [&](const Port& port) {
      return port.end && !port.end->wait_for_delivery(deadline);
    });
  };
  if (!owed_after(soon)) return;
  const LongStall spent(node_.stalls(), true);
  call_receivers();
  owed_after(Deadline::never());
}

void Outputs::finish() {
  for (const Port& port : ports_) {
    if (port.end) port.end->begin_ending();
  }
  wait_for_delivery();
  for (Port& port : ports_) {
    if (!port.end) continue;
    port.end->finish(Deadline::never()).value();
    count(port);
  }
}

void Outputs::count_losses() {
  for (Port& port : ports_) {
    // What an at-least-once channel still held will come again from upstream.
    if (port.end && !port.at_least_once) count(port);
  }
}

}  // namespace tailrace::detail
