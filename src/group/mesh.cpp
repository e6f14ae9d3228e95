// The part of a Mesh that moves messages, and waits.

#include "group/mesh.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace tailrace::detail {

bool Mesh::attach(std::uint64_t id, MeshContext& context) {
  if (!contexts_.emplace(id, &context).second) return false;
  if (auto early = unclaimed_.extract(id)) {
    for (auto& [from, message] : early.mapped()) context.arrive(from, message);
  }
  for (int other = 0; other < size(); ++other) {
    if (!fate(other).empty()) context.rank_ended(other);
  }
  if (closed_) context.shut();
  return true;
}

void Mesh::detach(std::uint64_t id, bool for_good) {
  contexts_.erase(id);
  recent_ = nullptr;
  if (for_good) retired_.insert(id);
}

bool Mesh::queue(int to, Message& message, Consignor* consignor) {
  Peer& peer = peers_[to];
  if (closed_ || !peer.fate.empty()) {
    MessageAccess::clear(message);
    return true;
  }
  if (peer.express != nullptr && message.size() != 1) {
    const Demand demand = Demand::of(message);
    if (peer.express->offer(message, demand) == Offer::ready) {
      peer.express->put(message, demand);
      return true;
    }
  }
  watch(to);
  if (std::find(backlogged_.begin(), backlogged_.end(), to) == backlogged_.end()) {
    backlogged_.push_back(to);
  }
  // What a rank sends itself cannot fail, and takes no credit.
  peer.backlog.push_back({std::move(message), to == rank_ ? nullptr : consignor});
  peer.express = nullptr;
  fresh_work_ = true;
  if (to == rank_) stir();
  return to == rank_;
}

Message Mesh::recall(int to, const Consignor& consignor) {
  auto& backlog = peers_[to].backlog;
  const auto found = std::find_if(backlog.begin(), backlog.end(), [&](const Outgoing& outgoing) {
    return outgoing.consignor == &consignor;
  });
  if (found == backlog.end()) return {};
  Message message = std::move(found->message);
  backlog.erase(found);
  return message;
}

void Mesh::disown(const Consignor& consignor) noexcept {
  for (const int to : backlogged_) {
    for (Outgoing& outgoing : peers_[to].backlog) {
      if (outgoing.consignor == &consignor) outgoing.consignor = nullptr;
    }
  }
}

void Mesh::flush(int to) {
  Peer& peer = peers_[to];
  const bool open = peer.out && peer.out->terms() != nullptr;
  for (std::size_t left = peer.backlog.size(); left > 0 && !peer.backlog.empty(); --left) {
    Result<> outcome;
    if (Message& message = peer.backlog.front().message; to != rank_) {
      if (!open) return;
      const Demand demand = Demand::of(message);
      Offer offer = peer.out->offer(message, demand);
      if (offer == Offer::needs_copy) {
        outcome = node_->copy_to_shared(message, Deadline::immediate());
        offer = outcome ? peer.out->offer(message, demand) : offer;
        if (offer == Offer::needs_copy && outcome.status() != Status::too_large) {
          starved_ = true;
          return;
        }
      }
      if (offer == Offer::full) return;
      if (offer == Offer::ready) peer.out->put(message, demand);
      if (offer == Offer::too_large) {
        outcome = {Status::too_large,
                   fmt::format("{} bytes cannot fit in the pool of rank {} of the job, which is on "
                               "another host: raise its `memory`",
                               demand.bytes, to)};
      }
    }
    Outgoing outgoing = std::move(peer.backlog.front());
    peer.backlog.pop_front();
    stir();
    if (to == rank_) deliver(to, outgoing.message);
    if (outgoing.consignor != nullptr) {
      outgoing.consignor->gone(to, outgoing.message, std::move(outcome));
    }
  }
  if (!peer.backlog.empty()) return;
  std::erase(backlogged_, to);
  if (open) peer.express = peer.out.get();
}

inline void Mesh::deliver(int from, Message& message) {
  const std::uint64_t id = context_of(message[0].header);
  stir();
  if (recent_ == nullptr || id != recent_id_) {
    const auto found = contexts_.find(id);
    if (found == contexts_.end()) {
      if (!retired_.contains(id)) unclaimed_[id].emplace_back(from, std::move(message));
      return;
    }
    recent_id_ = id;
    recent_ = found->second;
  }
  recent_->arrive(from, message);
}

/// The rank may have ended afterwards.
void Mesh::take_from(int from, const bool& enough) {
  constexpr unsigned batch = 16;
  Peer& peer = peers_[from];
  for (unsigned taken = 0; taken < batch; ++taken) {
    Message message;
    const Take outcome = peer.in->take(message);
    if (outcome == Take::message) {
      deliver(from, message);
      // A look at the next slot would wait for a cache line.
      if (enough || !chores_.empty()) return;
      continue;
    }
    if (outcome == Take::nothing && !peer.hung_up) return;
    if (outcome == Take::exhausted) {
      starved_ = true;
    } else if (outcome == Take::broken) {
      end_rank(from, true, "broke the protocol: " + peer.in->fault());
    } else {
      const bool in_order = peer.in->ended();
      end_rank(from, !in_order, in_order ? "has left" : "has died");
    }
    return;
  }
}

void Mesh::poll(MeshLock& lock, const bool& enough) {
  if (starved_) {
    starved_ = false;
    chores_.insert(chores_.end(), retries_.begin(), retries_.end());
    retries_.clear();
  }
  // From the back, since a rank that is done with leaves the list.
  for (std::size_t at = backlogged_.size(); at-- > 0;) flush(backlogged_[at]);
  for (std::size_t left = linked_.size(); left > 0 && !enough && !linked_.empty(); --left) {
    if (++turn_ >= linked_.size()) turn_ = 0;
    take_from(linked_[turn_], enough);
  }
  if (chores_.empty()) return;
  for (std::size_t left = chores_.size(); left > 0 && !chores_.empty(); --left) {
    Chore& chore = *chores_.front();
    chores_.erase(chores_.begin());
    chore.queued_ = false;
    chore.run(lock);
  }
}

void Mesh::arm() {
  for (const int from : linked_) peers_[from].in->arm();
  for (const int to : backlogged_) {
    const auto& out = peers_[to].out;
    if (out && out->terms() != nullptr) out->arm(false);
  }
}

void Mesh::schedule(Chore& chore) {
  stir();
  fresh_work_ = true;
  if (!std::exchange(chore.queued_, true)) chores_.push_back(&chore);
}

void Mesh::retry(Chore& chore) {
  starved_ = fresh_work_ = true;
  if (!std::exchange(chore.queued_, true)) retries_.push_back(&chore);
}

void Mesh::remove(Chore& chore) noexcept {
  std::erase(chores_, &chore);
  std::erase(retries_, &chore);
  chore.queued_ = false;
}

// There is no pause between looks, since one takes as long as a cache line's trip.
bool Mesh::glance() noexcept {
  constexpr std::size_t most_looks = 384;
  for (std::size_t looks = 0; looks < most_looks && !linked_.empty(); looks += linked_.size()) {
    for (const int from : linked_) {
      if (peers_[from].in->has_message()) return true;
    }
  }
  return false;
}

bool Mesh::advance(MeshLock& lock, Deadline deadline, const bool& enough) {
  const std::uint64_t seen = epoch_;
  const auto look = [&] {
    attended_ = true;
    poll(lock, enough);
    if (has_far_peers_) node_->end_burst();
    return epoch_ != seen;
  };
  if (look()) return !deadline.passed();
  if (deadline.passed()) return false;

  // A reply that is about to come is met sooner by a look at nothing but the links.
  if (quick_misses_ < 2 || quick_misses_ % 16 == 0) {
    if (!has_far_peers_ && may_spin() && glance() && look()) {
      quick_misses_ = 0;
      return !deadline.passed();
    }
  }
  ++quick_misses_;

  ++waiting_;
  lock.unlock();
  const bool found = spinner_.spin(deadline, 1, [&] {
    if (contenders_.load(std::memory_order_relaxed) != 0 || !lock_.try_lock()) return false;
    if (look()) return true;
    lock.unlock();
    return false;
  });
  if (!found) {
    // What this thread was lent back may be what a peer needs in order to send.
    node_->collect_returns();
    const Sleepers::Bed bed(sleepers_);
    lock.lock();
    while (!look() && !deadline.passed()) {
      arm();
      if (look()) break;
      const Deadline wake =
          starved_ ? std::min(deadline.time(), Clock::now() + retry_every) : deadline;
      // Whoever sleeps already is owed a ring for what happened before this thread came.
      if (sleeping_++ == 0) epoch_rung_ = epoch_;
      lock.unlock();
      bed.sleep(wake);
      lock.lock();
      --sleeping_;
    }
  }
  --waiting_;
  return !deadline.passed();
}

void Mesh::wait_for_lock() noexcept {
  contenders_.fetch_add(1, std::memory_order_relaxed);
  lock_.lock();
  contenders_.fetch_sub(1, std::memory_order_relaxed);
}

void Mesh::unlock_in_general() noexcept {
  const bool ring = std::exchange(epoch_rung_, epoch_) != epoch_ && sleeping_ != 0;
  const auto litter = std::move(litter_);
  lock_.unlock();
  if (ring) bell_->ring();
}

}  // namespace tailrace::detail
