#include "device/inputs.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "channel/node_core.hpp"
#include "device/timing.hpp"

namespace tailrace::detail {

Inputs::Inputs(const std::shared_ptr<NodeCore>& node, Neighbours& neighbours,
               const StandingOrders& orders, const Plan& plan, const Declaration& declared,
               const CounterPage& page)
    : node_(*node),
      orders_(orders),
      plan_(plan),
      declared_(declared),
      counters_(page.counters()),
      absences_(page.absences()),
      spinner_(node->spin()) {
  for (const Declaration::Input& input : declared.inputs) {
    Port port;
    port.declared = &input;
    for (const PortPlan& channel : plan.inputs) {
      if (channel.port != input.port) continue;
      if (!port.end) {
        port.end = ReceiveEnd::create(node, 0);
        port.end->count_into(counters_);
      }
      neighbours.listen(port.end, channel);
      thinned_ |= channel.thinned;
      port.repeated = port.repeated && channel.at_least_once;
    }
    if (!port.end) continue;
    events_.watch(port.end->bell().descriptor());
    ports_.push_back(std::move(port));
  }
  events_.watch(orders.bell().descriptor());
}

void Inputs::start(const Start& order) {
  start_ = order;
  begin_afresh();
}

void Inputs::begin_afresh() {
  for (const Port& port : ports_) port.end->forget_frames();
  if (ports_.empty() || ports_.front().declared->port != "in") return;
  Port& port = ports_.front();
  if (declared_.order_timeout) {
    port.ordered =
        std::make_unique<OrderedInput>(*port.end, *declared_.order_timeout, start_.in_diamond);
  }
  if (!declared_.frames) return;
  FrameOptions options = *declared_.frames;
  if (options.sources.empty()) options.sources = start_.sources;
  // Upstream may truly have no source, as with an empty file; then no part comes either.
  if (options.sources.empty()) options.sources = {0};
  port.frames = std::make_unique<FrameInput>(
      port.frames ? port.frames->release() : ChannelAccess::wrap(port.end), std::move(options),
      plan_.may_see_repeats);
  port.counted_frames = {};
  port.counted_drops = 0;
  port.told_overfull = false;
  port.frames->pass_notices_on();
  if (plan_.in_cluster()) port.frames->expect_to_inherit();
}

void Inputs::wake_for(const std::shared_ptr<ReceiveEnd>& end) {
  events_.watch(end->bell().descriptor());
  others_.push_back(end);
}

void Inputs::forget(const std::shared_ptr<ReceiveEnd>& end) noexcept {
  events_.unwatch(end->bell().descriptor());
  std::erase(others_, end);
}

std::uint64_t Inputs::held() const noexcept {
  if (!ports_.empty() && ports_.front().ordered) return ports_.front().ordered->at_risk();
  if (ports_.empty() || !ports_.front().frames || ports_.front().repeated) return 0;
  return ports_.front().frames->held_messages();
}

Result<> Inputs::take(Port& port, Message& message, bool arm) {
  // A message is counted as at risk before it is taken: a crash in between must not hide a loss.
  const bool ready = port.end->ready(arm);
  if (ready && !port.repeated) counters_.in_hand.set(held() + 1);
  if (port.ordered) {
    Result<> stepped = port.ordered->step(message, arm, emptying_);
    const bool at_risk = !message.empty() && !MessageAccess::has_receipts(message);
    counters_.in_hand.set(held() + (at_risk ? 1 : 0));
    return stepped;
  }
  std::uint64_t feed = 0;
  if (port.frames) {
    const bool due = port.frames->assembler().has_output() || port.frames->steering() ||
                     Deadline(port.frames->next_check()).passed();
    if (!ready && !due && !emptying_) return Status::would_block;
    if (!port.repeated) counters_.in_hand.set(held() + 1);
    Result<> stepped = port.frames->step(message, arm, emptying_);
    if (!message.empty() && port.frames->assembler().stats().incomplete != 0)
      count_absences(message);
    return stepped;
  }
  return ready ? port.end->take(message, arm, feed) : Status::would_block;
}

void Inputs::count_absences(const Message& frame) {
  for (const std::uint32_t source : frame.missing_sources()) absences_.add(source);
}

void Inputs::count_frames(Port& port) {
  const FrameStats& frames = port.frames->assembler().stats();
  const FrameStats before = std::exchange(port.counted_frames, frames);
  counters_.frames_complete.add(frames.complete - before.complete);
  counters_.frames_incomplete.add(frames.incomplete - before.incomplete);
  counters_.late_parts.add(frames.late_parts - before.late_parts);
  counters_.unexpected_parts.add(frames.unexpected_parts - before.unexpected_parts);
  counters_.repeats.add(frames.repeats - before.repeats);
  const std::uint64_t dropped = port.frames->assembler().dropped();
  counters_.frames_dropped.add(dropped - std::exchange(port.counted_drops, dropped));
  if (const auto source = port.frames->assembler().overfilled_by();
      source && !std::exchange(port.told_overfull, true)) {
    orders_.tether().send(Warning{fmt::format(
        "source {} has brought a frame to {} parts, so the rest go on late: its clock is stuck, or "
        "frames are too long",
        *source, Message::part_limit)});
  }
  for (std::string& stray : port.frames->take_strays()) {
    counters_.strays_found.add();
    orders_.tether().send(Warning{std::move(stray)});
  }
}

Inputs::Look Inputs::look(Arrival& arrival, bool arm) {
  for (std::size_t tries = ports_.size(); tries > 0; --tries) {
    if (++turn_ >= ports_.size()) turn_ = 0;
    Port& port = ports_[turn_];
    if (port.ended) continue;
    const Result<> outcome = take(port, arrival.message, arm);
    if (arrival.message.empty()) done();
    if (outcome.status() == Status::would_block) continue;
    port.ended = outcome.status() == Status::end_of_stream;
    if (port.ended) continue;
    if (port.frames) count_frames(port);
    outcome.value();
    arrival.port = port.declared;
    return arrival.message.empty() ? Look::busy : Look::arrived;
  }
  const auto ended = [](const Port& port) { return port.ended; };
  return std::all_of(ports_.begin(), ports_.end(), ended) ? Look::ended : Look::nothing;
}

Inputs::Look Inputs::look_to_empty(Arrival& arrival) {
  emptying_ = true;
  const Look found = look(arrival, false);
  emptying_ = false;
  return found;
}

bool Inputs::lacks_room() const {
  return std::ranges::any_of(ports_, [](const Port& port) { return port.end->lacks_room(); });
}

void Inputs::done() { counters_.in_hand.set(held()); }

Inputs::Look Inputs::wait(Arrival& arrival, Deadline deadline) {
  const Spell idle(counters_.idle_ns);
  Look found = Look::nothing;
  const auto attempt = [&](bool arm) {
    found = look(arrival, arm);
    const auto is_ready = [&](const auto& end) { return end->ready(arm); };
    if (found == Look::nothing && (orders_.has_chores() || (arm && deadline.passed()) ||
                                   (!resting_ && std::ranges::any_of(others_, is_ready))))
      found = Look::busy;
    return found != Look::nothing;
  };
  node_.collect_returns();
  if (!spinner_.spin(Deadline::never(), 1, [&] { return attempt(false); })) {
    while (!attempt(true)) {
      sleep(std::min(deadline.time(), next_check()));
    }
  }
  return found;
}

/// A device that is idle because its own sender is held back is held back too.
void Inputs::sleep(Clock::time_point until) {
  const Port& first = ports_.front();
  const bool on_memory = lacks_room();
  const bool builds = first.frames && !first.frames->assembler().empty();
  const bool holds = on_memory || builds || (first.ordered && !first.ordered->empty());
  const Upstream upstream = resting_ || on_memory ? Upstream::free : look_upstream();
  std::optional<LongStall> spent;
  if (upstream == Upstream::spent && !holds && others_.empty() && !declared_.produces) {
    spent.emplace(node_.stalls(), true);
  }
  StallNotice stall(node_.stalls(), on_memory, thinned_ && !on_memory && !first.ordered && !builds);
  if (on_memory || spent || upstream == Upstream::stalled) {
    stall.before_sleep();
    // As a long one, which wakes the next forwarder.
    until = std::min(until, stall.before_sleep());
  }
  events_.wait(until);
}

Clock::time_point Inputs::next_check() const noexcept {
  const Port& first = ports_.front();
  if (first.ordered) return first.ordered->next_check();
  return first.frames && !first.ended ? first.frames->next_check() : Clock::time_point::max();
}

/// Whether a sender is held back now, or else all are spent. One that was held back for a moment is
/// passed on as a moment's stall.
Inputs::Upstream Inputs::look_upstream() {
  bool stalled = false;
  bool spent = true;
  std::uint64_t epochs = 0;
  for (const Port& port : ports_) {
    port.end->describe_feeds(feeds_);
    for (const FeedState& feed : feeds_) {
      stalled = stalled || feed.absent || (feed.stall.active() && !feed.stall.spent());
      spent = spent && feed.stall.spent() && !feed.queued;
      epochs += feed.stall.epoch;
    }
  }
  if (std::exchange(epochs_seen_, epochs) != epochs && !stalled && !spent) {
    StallNotice(node_.stalls(), false).before_sleep();
  }
  if (stalled) return Upstream::stalled;
  return spent ? Upstream::spent : Upstream::free;
}

std::uint64_t Inputs::lowest_held_up() {
  std::uint64_t lowest = Stalls::no_frame;
  for (const Port& port : ports_) {
    port.end->describe_feeds(held_up_feeds_);
    for (const FeedState& feed : held_up_feeds_) {
      if (feed.absent) return 0;
      if (feed.queued) lowest = std::min(lowest, feed.last_frame);
      if (feed.stall.active() && !feed.stall.spent()) lowest = std::min(lowest, feed.stall.frame);
    }
  }
  return lowest;
}

void Inputs::close() noexcept {
  for (const Port& port : ports_) port.end->hang_up();
}

}  // namespace tailrace::detail
