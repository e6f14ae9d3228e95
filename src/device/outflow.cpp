#include "device/outflow.hpp"

#include <algorithm>

#include "channel/node_core.hpp"
#include "device/timing.hpp"

namespace tailrace::detail {

double rank_of(std::uint64_t frame) noexcept {
  // SplitMix64's mixing function.
  std::uint64_t bits = frame + 0x9e3779b97f4a7c15U;
  bits = (bits ^ (bits >> 30U)) * 0xbf58476d1ce4e5b9U;
  bits = (bits ^ (bits >> 27U)) * 0x94d049bb133111ebU;
  return static_cast<double>((bits ^ (bits >> 31U)) >> 11U) * 0x1p-53;
}

Outflow::Outflow(NodeCore& node, Counters& counters, Warn warn)
    : node_(node), counters_(counters), warn_(std::move(warn)), gauge_(node, counters) {}

Outflow::~Outflow() {
  if (spare_pool_) spare_pool_->close();
}

void Outflow::add_port(SendEnd* end, bool feeds_builder) {
  ports_.push_back({end, end != nullptr && feeds_builder});
}

void Outflow::start_run(Device& device, const SourceTerms& terms, bool restarted) {
  constexpr std::size_t verdicts_remembered = 4096;
  terms_ = terms;
  const bool follows_ids = !terms.keeps_own_time && (terms.free_running || terms.max_jump != 0);
  watchful_ = follows_ids || terms.drops_frames;
  named_.clear();
  std::vector<SendEnd*> ends;
  for (Port& port : ports_) {
    if (port.end == nullptr) continue;
    ends.push_back(port.end);
    if (follows_ids) port.timeline.emplace(terms, restarted);
    if (terms.drops_frames) port.verdicts.assign(verdicts_remembered, {});
  }
  gauge_.start(device, terms, std::move(ends));
}

void Outflow::drain_run(const std::vector<std::uint32_t>& announced) {
  for (Port& port : ports_) {
    if (!port.timeline) continue;
    port.timeline->finish(announced);
    tell_timeline(port);
    port.timeline.reset();
  }
  gauge_.stop();
}

void Outflow::close_run() {
  gauge_.stop();
  for (const Port& port : ports_) {
    if (port.end != nullptr) port.end->forget_notices();
  }
}

bool Outflow::admit(std::size_t number, Message& message) {
  Port& port = ports_[number];
  if (port.timeline) {
    for (const Part& part : message) {
      if ((part.header.flags & flag::late) != 0) continue;
      port.timeline->reach(part.header.source, part.header.frame, true);
    }
    tell_timeline(port);
  }
  if (port.verdicts.empty()) return true;

  const std::uint64_t frame = message[0].header.frame;
  bool keeps = false;
  if ((message[0].header.flags & flag::late) != 0) {
    keeps = level() < 1;
  } else if (Verdict& verdict = verdict_on(port, frame); verdict.known && verdict.frame == frame) {
    keeps = !verdict.dropped;
  } else {
    verdict = {frame, true, false};
    const double below = level();
    keeps = below <= 0 || rank_of(frame) >= below;
  }
  if (keeps && (!spare_pool_ || bring_into_pool(message))) return true;
  drop(port, message);
  return false;
}

Outflow::Verdict& Outflow::verdict_on(Port& port, std::uint64_t frame) {
  return port.verdicts[frame % port.verdicts.size()];
}

/// It is 0 at the high mark and 1 a little short of full, which leaves room to finish a frame.
double Outflow::level() {
  gauge_.check();
  if (!gauge_.busy()) return 0;
  return (gauge_.look() - terms_.high) / (0.8 * (1 - terms_.high));
}

void Outflow::defer(std::size_t port, Message& message) {
  if (!ports_[port].end->defer(message)) drop(ports_[port], message);
  gauge_.look();
}

void Outflow::drop(Port& port, Message& message) {
  const Message dropped = std::move(message);
  const Header& header = dropped[0].header;
  // Its frame has gone on without it.
  if ((header.flags & flag::late) != 0) return counters_.dropped.add();
  if (std::exchange(verdict_on(port, header.frame).dropped, true)) return;
  if (port.feeds_builder) counters_.frames_shed.add();
  const Notice notice{Notice::Kind::drop, header.source, header.frame, header.frame, 1};
  tell(port, {&notice, 1});
}

Buffer Outflow::allocate_spare(std::size_t size) {
  if (!spare_pool_) spare_pool_ = std::make_shared<Pool>(node_.memory(), false);
  return spare_pool_->allocate(size, Pool::Effort::grow);
}

bool Outflow::bring_into_pool(Message& message) {
  return std::all_of(message.begin(), message.end(), [&](Part& part) {
    const Block* const block = BufferAccess::block(part.payload);
    return block == nullptr || block->owner != spare_pool_.get() ||
           part.payload.size() <= inline_limit ||
           static_cast<bool>(node_.copy_to_pool(part.payload, Deadline::immediate()));
  });
}

void Outflow::pass(std::uint32_t source, std::uint64_t frame) {
  Port& port = ports_.at(0);
  if (!port.timeline) return;
  port.timeline->reach(source, frame, false);
  tell_timeline(port);
}

void Outflow::tell_timeline(Port& port) {
  if (!port.timeline || port.timeline->notices.empty()) return;
  Timeline& timeline = *port.timeline;
  for (const ClockJump& jump : timeline.jumps) report(jump);
  const auto goes_back = [](const Notice& notice) { return notice.last < notice.first; };
  if (std::ranges::any_of(timeline.notices, goes_back)) std::ranges::fill(port.verdicts, Verdict{});
  tell(port, timeline.notices);
  timeline.jumps.clear();
  timeline.notices.clear();
}

void Outflow::tell(const std::vector<Notice>& notices) {
  for (Port& port : ports_) tell(port, notices);
}

void Outflow::tell(Port& port, std::span<const Notice> notices) {
  if (!port.feeds_builder || notices.empty()) return;
  constexpr std::size_t most_owed_by_one_that_can_wait = 4096;
  if (port.end->post(notices) > most_owed_by_one_that_can_wait && !terms_.drops_frames) {
    gauge_.raise();
    const Blocked blocked(counters_, &Counters::credit_ns);
    port.end->wait_for_notices();
  }
  gauge_.note_notices(notices.size());
}

void Outflow::pass_on(const Message& notices, bool with_jumps) {
  passing_.clear();
  for (const Part& part : notices) {
    if (Notice notice;
        read_notice(part, notice) && (with_jumps || notice.kind != Notice::Kind::jump))
      passing_.push_back(notice);
  }
  tell(passing_);
}

void Outflow::report(const ClockJump& jump) {
  constexpr std::size_t most_named = 32;
  counters_.clock_jumps.add();
  if (named_.size() > most_named || !named_.insert(jump.source).second) return;
  warn_(named_.size() > most_named ? "the clocks of more sources jumped, which are only counted"
                                   : jump.describe());
}

}  // namespace tailrace::detail
