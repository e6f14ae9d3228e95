// A Holder's dealings with the other members. All but on_event() are called with its mutex held.

#include <algorithm>
#include <cerrno>

#include "cluster/holder.hpp"
#include "os/kill_point.hpp"

namespace tailrace::detail {
namespace {

/// How long a publisher has to commit before those whom it has reached do so in its place.
constexpr std::chrono::milliseconds time_to_commit{100};

}  // namespace

void Holder::join() {
  os::Fd listener = roster_.enrol();
  try {
    task_->watch(listener);
  } catch (const Error&) {
    roster_.withdraw();
    throw;
  }
  listener_ = std::move(listener);
  review_due_ = true;
  roster_.tidy();
  review(false);
}

void Holder::on_event() {
  const Lock lock(mutex_);
  if (!listener_) return;
  try {
    service();
  } catch (const Error&) {
    changed_.notify_all();  // A waiting call meets the same shortage, and reports it.
    throw;
  }
}

void Holder::service() {
  try {
    const bool was_searching = search_.active();
    hear();
    if (review_due_) review(false);
    finish_announcements();
    search_.advance(roster_, *task_);
    if (was_searching && !search_.active()) changed_.notify_all();
  } catch (const Error&) {
    // This may be a caller's thread, which has taken an event that the engine will not see again.
    task_->schedule(time_to_commit);
    throw;
  }
}

/// Takes things in the order that they came, so that an answer leaves out no earlier offer.
void Holder::hear() {
  search_.collect([this](Edition edition) { consider(std::move(edition)); });
  hear_callers();
  while (os::Fd caller = os::accept_own_user(listener_)) {
    if (++accepted_ >= Roster::mailbox) review_due_ = true;
    callers_.push_back(std::move(caller));
    hear_callers();
  }
  accepted_ = 0;
}

void Holder::hear_callers() {
  os::Packet packet;
  for (auto caller = callers_.begin(); caller != callers_.end();) {
    const os::Io outcome = os::receive_packet(*caller, packet);
    if (outcome == os::Io::no_descriptors) {
      throw os::SystemError("cannot take a persistent buffer", EMFILE);
    }
    if (outcome == os::Io::again) {
      task_->watch(*caller++);
      continue;
    }
    const os::Fd socket = std::move(*caller);
    caller = callers_.erase(caller);
    std::optional<Parcel> parcel = outcome == os::Io::done ? open_parcel(packet) : std::nullopt;
    if (!parcel) {
      review_due_ = true;
      answer(socket, {});
    } else if (parcel->errand == Errand::request) {
      answer(socket, parcel->editions);
    } else {
      for (Edition& edition : parcel->editions) consider(std::move(edition));
    }
  }
}

/// A failure leaves the answer without its end, and the caller asks again.
void Holder::answer(const os::Fd& caller, const std::vector<Edition>& request) const {
  std::vector<Edition> batch;
  for (const Edition& asked : request) {
    const auto shelf = shelves_.find(asked.name);
    if (shelf == shelves_.end()) continue;
    const Edition& held = shelf->second.edition;
    if (!held.memory || held.stamp < asked.stamp) continue;
    batch.push_back(held);
    if (batch.size() < os::packet_descriptor_limit) continue;
    if (send_parcel(caller, Errand::answer, std::exchange(batch, {})) != os::Io::done) return;
  }
  os::kill_point("persistent.answering");
  send_parcel(caller, Errand::last_answer, batch);
}

void Holder::consider(Edition edition) {
  const std::string& name = edition.name;
  const std::uint64_t version = version_of(edition.stamp);
  if (!wants(name) || version == 0 || edition.stamp <= stamp_held(name)) return;
  if (version > roster_.claimed(name)) return;
  if (edition.stamp < roster_.current(name)) {
    review_due_ = true;
    return;
  }
  shelve(std::move(edition));
}

void Holder::shelve(Edition edition) {
  if (edition.stamp > roster_.current(edition.name)) {
    uncommitted_[edition.name] = Clock::now() + time_to_commit;
    task_->schedule(time_to_commit);
  }
  search_.found(edition.name, edition.stamp);
  Shelf& shelf = shelves_[edition.name];
  shelf.latest->store(edition.memory ? version_of(edition.stamp) : 0, std::memory_order_relaxed);
  shelf.edition = std::move(edition);
  if (bell_) bell_->ring();
  changed_.notify_all();
}

void Holder::review(bool insist) {
  review_due_ = true;
  Search::Needs needs;
  for (const std::string& name : roster_.names()) {
    if (!wants(name)) continue;
    const Stamp current = roster_.current(name);
    if (current > stamp_held(name) && !is_published(current)) shelve({name, current});
    const Stamp held = stamp_held(name);
    if (held != 0 && current > held) shelves_.at(name).edition.memory.reset();
    // A version that is claimed may have been offered to all just before we came.
    const Stamp enough = std::max(current, stamp_of(roster_.claimed(name)));
    if (held < enough) needs[name] = {std::max(current, held + 1), enough};
  }
  for (const auto& [name, shelf] : shelves_) {
    // Its tallies have been tidied away under it.
    if (version_of(shelf.edition.stamp) > roster_.claimed(name) ||
        shelf.edition.stamp > roster_.current(name)) {
      uncommitted_.try_emplace(name, Clock::now());
      task_->schedule();
    }
  }
  search_.seek(std::move(needs), insist);
  search_.advance(roster_, *task_);
  review_due_ = false;
}

/// A member that cannot be given the edition finds its mailbox full, or a knock in it.
void Holder::offer(const Edition& edition, Reach& reach) const {
  std::set<std::string> tried = reach.reached;
  reach.full.clear();
  for (bool newcomers = true; std::exchange(newcomers, false);) {
    for (const std::string& member : roster_.others()) {
      if (!tried.insert(member).second) continue;
      newcomers = true;
      const Roster::Call call = roster_.call(member);
      if (!call.socket && !call.full) continue;
      os::kill_point("persistent.offering");
      const os::Io outcome =
          call.full ? os::Io::again : send_parcel(call.socket, Errand::offer, {&edition, 1});
      os::kill_point("persistent.offered");
      if (outcome == os::Io::done) reach.reached.insert(member);
      if (outcome == os::Io::hung_up || !Roster::holds_everything(member)) continue;
      if (outcome == os::Io::done) {
        reach.kept = true;
      } else {
        reach.full.insert(member);
      }
    }
  }
}

void Holder::finish_announcements() {
  const Clock::time_point now = Clock::now();
  for (auto entry = uncommitted_.begin(); entry != uncommitted_.end();) {
    const auto& [name, due] = *entry;
    if (now < due) {
      task_->schedule(due - now);
      ++entry;
      continue;
    }
    const Stamp held = stamp_held(name);
    roster_.reserve(name, version_of(held));
    if (held > roster_.current(name)) {
      const Edition& edition = shelves_.at(name).edition;
      Reach reach;
      if (edition.memory || !is_published(held)) offer(edition, reach);
      roster_.commit(name, held);
    }
    entry = uncommitted_.erase(entry);
  }
}

bool Holder::wants(const std::string& name) const {
  return holding_ == Holding::everything || listing_ != 0 || wanted_.contains(name);
}

Stamp Holder::stamp_held(const std::string& name) const {
  const auto shelf = shelves_.find(name);
  return shelf == shelves_.end() ? 0 : shelf->second.edition.stamp;
}

}  // namespace tailrace::detail
