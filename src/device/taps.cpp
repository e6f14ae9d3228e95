#include "device/taps.hpp"

#include <algorithm>
#include <cstring>

#include "channel/node_core.hpp"

namespace tailrace::detail {
namespace {

/// Sampling takes one part in this many of the device's time, at most.
constexpr int sampling_share = 10;
/// So much of the past may be drawn on at once, which lets the messages of one frame through.
constexpr auto sampling_burst = std::chrono::milliseconds(100);
/// A copy of more than this takes long enough to count against a builder's timeout.
constexpr std::size_t longest_quiet_copy = std::size_t{1} << 20U;

/// A device may forward payloads that are larger than its own pool. Each tap's window bounds what
/// is really used.
constexpr std::size_t least_tap_memory = std::size_t{2} << 30U;

NodeOptions for_samples(NodeOptions options) {
  options.memory = std::max(options.memory, least_tap_memory);
  options.pool = Memory::shared;
  return options;
}

}  // namespace

Taps::Taps(NodeOptions device, std::vector<std::string> ports, std::shared_ptr<Engine> engine,
           Stalls& stalls, Counters& counters)
    : options_(for_samples(std::move(device))),
      ports_(std::move(ports)),
      engine_(std::move(engine)),
      stalls_(stalls),
      counters_(counters) {}

Taps::~Taps() {
  if (node_) node_->close(false);
}

std::string Taps::set(const std::vector<TapPlan>& wanted) {
  std::vector<Owned> old = std::exchange(owned_, {});
  for (const TapPlan& plan : wanted) {
    const auto kept = std::ranges::find_if(
        old, [&](const Owned& owned) { return owned.tap->plan.address == plan.address; });
    if (kept != old.end()) {
      owned_.push_back(std::move(*kept));
      old.erase(kept);
    } else if (plan.slot < tap_limit) {
      const std::size_t port = std::ranges::find(ports_, plan.port) - ports_.begin();
      owned_.push_back({std::make_shared<Tap>(Tap{plan, Sieve(plan.filter), port}), nullptr});
    }
  }
  // Before the channels open, so that once a tap has a link, all that it misses is counted.
  publish();
  for (const Owned& gone : old) {
    if (gone.end) gone.end->hang_up();
  }
  if (owned_.empty() && node_) std::exchange(node_, nullptr)->close(false);

  std::string fault;
  for (Owned& owned : owned_) {
    if (owned.end) continue;
    try {
      if (!node_) node_ = std::make_shared<NodeCore>(options_, engine_, Holding::on_demand);
      owned.end = SendEnd::open(
          node_,
          {.address = owned.tap->plan.address, .shape = {}, .window = SenderOptions{}.window});
    } catch (const Error& error) {
      fault = std::string("cannot serve a tap: ") + error.what();
    }
  }
  publish();
  return fault;
}

void Taps::publish() {
  const std::lock_guard lock(mutex_);
  published_.clear();
  for (const Owned& owned : owned_) published_.push_back({owned.tap, owned.end});
  version_.store(published_.empty() ? 0 : ++changes_, std::memory_order_relaxed);
}

void Taps::sample_for_all(std::uint64_t version, std::size_t port, const Message& message) {
  if (std::exchange(known_version_, version) != version) {
    const std::lock_guard lock(mutex_);
    known_ = published_;
  }
  auto first_unpaid = known_.end();
  for (auto listed = known_.begin(); listed != known_.end(); ++listed) {
    Tap& tap = *listed->tap;
    if (tap.port != port || tap.sent == tap.plan.count || !tap.sieve.passes_any(message)) continue;
    const Clock::time_point start = Clock::now();
    const bool affordable = paid_at_ <= start;
    if (affordable && offer(*listed, message)) {
      ++tap.sent;
    } else {
      counters_.tap_missed[tap.plan.slot].add();
    }
    if (affordable) {
      paid_at_ =
          std::max(paid_at_, start - sampling_burst) + sampling_share * (Clock::now() - start);
    } else if (first_unpaid == known_.end()) {
      first_unpaid = listed;
    }
  }
  // It is first next time, or one costly tap would starve the rest.
  std::rotate(known_.begin(), first_unpaid, known_.end());
}

bool Taps::offer(const Listed& listed, const Message& message) {
  const std::shared_ptr<SendEnd> end = listed.end.lock();
  // Asking first spares the copy while the tap is behind.
  if (!end || !end->ready(false)) return false;
  try {
    Message sample;
    return copy_parts(*listed.tap, end->node(), message, sample) &&
           end->send(sample, Deadline::immediate());
  } catch (const Error&) {
    return false;  // The system is short of something, and the run comes first.
  }
}

bool Taps::copy_parts(const Tap& tap, NodeCore& node, const Message& message, Message& sample) {
  const TapPlan& plan = tap.plan;
  StallNotice stall(stalls_, false);
  std::size_t total = 0;
  for (const Part& part : message) {
    if (!tap.sieve.passes(part.header)) continue;
    const std::uint64_t size = part.payload.size();
    const std::size_t prefix = plan.whole ? 0 : sizeof size;
    const std::size_t length = plan.whole ? size : std::min<std::size_t>(size, plan.first_bytes);
    total += length;
    if (total > longest_quiet_copy && !stall.begun()) stall.before_sleep();
    Result<Buffer> copy = node.allocate(prefix + length, Deadline::immediate());
    if (!copy) return false;
    if (prefix != 0) std::memcpy(copy->bytes().data(), &size, prefix);
    if (length != 0) std::memcpy(copy->bytes().data() + prefix, part.payload.view().data(), length);
    if (copy->size() > inline_limit) counters_.bytes_copied.add(length);
    Header header = part.header;
    header.flags &= ~flag::packed;  // The tap shows it as it is sent, with its encoding.
    sample.add(std::move(header), std::move(*copy));
  }
  return true;
}

}  // namespace tailrace::detail
