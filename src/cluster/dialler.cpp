#include "cluster/dialler.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace tailrace::detail {
namespace {

constexpr auto lookup_interval = std::chrono::milliseconds(500);
constexpr unsigned misses_worth_a_warning = 12;

}  // namespace

std::shared_ptr<Dialler> Dialler::create(const std::shared_ptr<Engine>& engine,
                                         std::shared_ptr<Switchboard> switchboard, Say say) {
  auto dialler = std::make_shared<Dialler>(std::move(switchboard), std::move(say));
  dialler->task_ = std::make_unique<Task>(engine, dialler, &Dialler::service);
  return dialler;
}

void Dialler::call(const std::string& address, const std::string& peer) {
  const std::lock_guard lock(mutex_);
  Peer& known = peers_[peer];
  if (known.gone) return;
  known.addresses.insert(address);
  wanted_.insert(peer);
  task_->schedule();
}

void Dialler::summon(const std::string& peer) {
  const std::lock_guard lock(mutex_);
  summons_.insert(peer);
  task_->schedule();
}

void Dialler::hear(const Found& found) {
  const std::lock_guard lock(mutex_);
  Peer& peer = peers_[found.name];
  if (peer.door.id != found.door.id) peer.misses = 0;
  peer.door = found.door;
  peer.stale = false;
  // The same door again may be that of a process whose death is not yet known, or out of reach.
  constexpr unsigned longest_doubling = 9;
  peer.due =
      Clock::now() + std::chrono::milliseconds((1U << std::min(peer.misses, longest_doubling)) - 1);
  task_->schedule();
}

void Dialler::forget(const std::string& peer) {
  const std::lock_guard lock(mutex_);
  peers_[peer] = {.gone = true};
  wanted_.erase(peer);
}

void Dialler::note_miss(const std::string& address, const std::string& name, std::uint64_t door,
                        const std::string& why) {
  std::unique_lock lock(mutex_);
  Peer& peer = peers_[name];
  const bool warns = peer.door.id == door && ++peer.misses == misses_worth_a_warning;
  if (peer.door.id == door && !std::exchange(peer.stale, true)) peer.due = {};
  lock.unlock();
  call(address, name);
  if (warns) say_(Warning{fmt::format("cannot reach {}, and goes on trying: {}", name, why)});
}

void Dialler::service() {
  struct Call {
    std::string address, name;
    Door door;
  };
  std::vector<Call> calls;
  std::vector<Answer> questions;
  {
    const std::lock_guard lock(mutex_);
    const Clock::time_point now = Clock::now();
    for (auto name = wanted_.begin(); name != wanted_.end();) {
      Peer& peer = peers_.at(*name);
      if (now >= peer.due && peer.door.id != 0 && !peer.stale) {
        for (const std::string& address : std::exchange(peer.addresses, {})) {
          calls.push_back({address, *name, peer.door});
        }
        name = wanted_.erase(name);
        continue;
      }
      if (now >= peer.due) {
        questions.emplace_back(Lookup{*name, peer.door.id});
        peer.due = now + lookup_interval;
      }
      task_->schedule(peer.due - now);
      ++name;
    }
    if (!summons_.empty()) questions.emplace_back(Summon{{summons_.begin(), summons_.end()}});
    summons_.clear();
  }

  for (const Answer& question : questions) say_(question);
  for (const Call& call : calls) {
    switchboard_->call(call.address, call.door,
                       [self = weak_from_this(), call](const std::string& why) {
                         if (const auto alive = self.lock())
                           alive->note_miss(call.address, call.name, call.door.id, why);
                       });
  }
}

}  // namespace tailrace::detail
