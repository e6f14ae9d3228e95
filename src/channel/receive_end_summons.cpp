// How a ReceiveEnd learns of senders that have no link to it.
//
// A frame builder has to tell a sender that is silent from one that is held back, and only a link
// says which. So an end that follows stalls summons its senders when it needs them: when one of
// them calls, when a link breaks, when its own device is summoned, and while frames are open. Until
// a sender answers it counts as held back, but not for long, unless its supervisor vouches that it
// is being restarted.

#include "channel/node_core.hpp"
#include "channel/receive_end.hpp"

namespace tailrace::detail {
namespace {

constexpr auto time_to_answer = std::chrono::seconds(3);
constexpr auto summons_interval = std::chrono::milliseconds(500);

}  // namespace

void ReceiveEnd::summon_senders() {
  const std::lock_guard lock(lock_);
  summon_all();
}

void ReceiveEnd::summon_all() {
  if (!has_dormant_) return;
  has_dormant_ = false;
  for (Feed& feed : feeds_) summon(feed);
}

void ReceiveEnd::summon(Feed& feed) {
  if (!summoning_ || feed.links != 0 || feed.summoned || !may_send(feed)) return;
  feed.summoned = true;
  feed.excused_until = Clock::now() + time_to_answer;
  call_(feed.name);
  summoning_->schedule(summons_interval);
  bell_->ring();
}

/// A summons is lost if its sender dies, or if the tree is healing.
void ReceiveEnd::summon_again() {
  const std::lock_guard lock(lock_);
  for (const Feed& feed : feeds_) {
    if (closed_ || !feed.summoned || !may_send(feed)) continue;
    call_(feed.name);
    summoning_->schedule(summons_interval);
  }
}

void ReceiveEnd::note_unlinked(Feed& feed, bool said_goodbye) {
  if (!summoning_ || closed_) return;
  if (said_goodbye && !senders_wanted_) {
    has_dormant_ = true;
  } else {
    summon(feed);
  }
}

void ReceiveEnd::peer_away(const std::string& name) {
  const std::lock_guard lock(lock_);
  for (Feed& feed : feeds_) {
    if (feed.summoned && feed.name == name) feed.excused_until = Clock::now() + time_to_answer;
  }
}

}  // namespace tailrace::detail
