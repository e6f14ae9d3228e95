#include "run/root/shares.hpp"

#include <algorithm>

namespace tailrace::runner {
namespace {

/// The longest that senders are held for one that is paused or cut off, and the rest that follows.
constexpr std::chrono::seconds longest_hold{1};
constexpr std::chrono::seconds rest_after_failure{4};
/// After a crash, frames are sent again by the tables of their time.
constexpr std::size_t past_tables = 256;
/// While a sender lags by so many tables, shares are left as they are.
constexpr std::size_t most_tables = 1024;

}  // namespace

Shares::Shares(const Topology& topology, std::uint32_t device, Herald& herald)
    : device_(device), herald_(herald), balance_(topology.devices[device].replicas) {
  for (const ChannelSpec& channel : topology.inputs_of(device))
    by_frame_ = by_frame_ || channel.pattern == detail::Pattern::by_frame;
}

void Shares::blame(std::uint32_t replica) {
  if (!holding_ && !unbalanced_) unbalanced_ = balance_.blame(replica, Clock::now());
}

void Shares::lose(std::uint32_t replica) {
  if (replica < admitted()) balance_.remove(replica);
}

// By then the others have passed whatever it had sent.
void Shares::lose_sender(std::uint64_t reached) {
  reached_by_lost_ = std::max(reached_by_lost_, reached);
  unsafe_until_ = Clock::now() + rest_after_failure;
}

void Shares::change(std::vector<std::uint32_t> retired, std::function<void()> then) {
  retired_ = std::move(retired);
  changed_ = std::move(then);
  not_before_ = {};
}

Clock::time_point Shares::tick(Clock::time_point now) {
  if (holding_ || herald_.state().dismissing()) return Clock::time_point::max();
  unbalanced_ = balance_.relax(now) || unbalanced_;
  if (!unbalanced_ && !changed_) return balance_.relax_at();
  if (const Clock::time_point due = std::max(not_before_, unsafe_until_); now < due) return due;
  begin();
  return now;
}

void Shares::begin() {
  if (!by_frame_) return commit({}, true);
  holding_ = true;
  const auto done = [this](const Done& all) {
    Clock::now() < unsafe_until_ ? give_up() : commit(all, changed_ != nullptr);
  };
  const auto late = [this] {
    give_up();
    return false;
  };
  herald_.decree(Hold{herald_.new_errand(), device_}, {done, longest_hold, late});
}

void Shares::give_up() {
  holding_ = false;
  not_before_ = Clock::now() + rest_after_failure;
  herald_.decree(Reshare{device_, admitted()});
}

void Shares::commit(const Done& reached, bool with_change) {
  holding_ = unbalanced_ = false;
  const DeviceState& device = herald_.state().devices[device_];
  Reshare decree{device_, admitted()};
  if (with_change) {
    decree = {device_, static_cast<std::uint32_t>(device.hosts.size()),
              std::exchange(retired_, {})};
    balance_.resize(decree.admitted);
    for (const std::uint32_t replica : decree.retired) balance_.remove(replica);
    for (const auto& [replica, fate] : device.gone) balance_.remove(replica);
  }

  const auto passed =
      static_cast<std::size_t>(std::ranges::lower_bound(froms_, reached.lowest) - froms_.begin());
  std::vector<std::uint16_t> slots = balance_.slots();
  if (by_frame_ && !slots.empty() && (with_change || froms_.size() - passed < most_tables)) {
    froms_.push_back(std::max({reached.highest, reached_by_lost_, froms_.back()}));
    decree.tables = {{froms_.back(), std::move(slots)}};
    for (std::size_t old = passed; old > past_tables; --old) froms_.pop_front();
    decree.keep = static_cast<std::uint32_t>(froms_.size());
  }
  herald_.decree(decree);
  if (with_change) herald_.when_all_know(std::exchange(changed_, {}));
}

}  // namespace tailrace::runner
