#include "run/root/herald.hpp"

#include <algorithm>

namespace tailrace::runner {

void Herald::decree(const Decree& decree) {
  apply(decree, state_);
  tree_.broadcast(pack(decree));
}

void Herald::decree(const Decree& decree, Handlers handlers) {
  this->decree(decree);
  Errand& errand = errands_[last_errand_] = {std::move(handlers), tree_.received()};
  errand.late_at = Deadline(errand.handlers.patience).time();
  for (const auto& [id, record] : census_.records()) {
    if (!concerns(decree, id, topology_, state_)) continue;
    if (record.ended()) {
      errand.sum.most_reached =
          std::max(errand.sum.most_reached, record.counters.frames_reached.get());
    } else if (census_.hosts.contains(record.rank)) {
      errand.owing.insert(record.rank);
    }
  }
}

void Herald::when_all_know(std::function<void()> then) {
  errands_[new_errand()] = {{[call = std::move(then)](const Done& /*all*/) { call(); }},
                            tree_.received()};
}

void Herald::hear(Rank from, const Done& done) {
  const auto errand = errands_.find(done.errand);
  if (errand == errands_.end()) return;
  errand->second.owing.erase(from);
  Done& sum = errand->second.sum;
  if (sum.refusal.empty()) sum.refusal = done.refusal;
  sum.most_reached = std::max(sum.most_reached, done.most_reached);
  sum.least_reached = std::min(sum.least_reached, done.least_reached);
}

void Herald::lose(Rank host) {
  for (auto& [number, errand] : errands_) errand.owing.erase(host);
}

// A handler may add an errand, which is then later in the map.
Clock::time_point Herald::tick() {
  Clock::time_point next = Clock::time_point::max();
  for (auto entry = errands_.begin(); entry != errands_.end();) {
    Errand& errand = entry->second;
    bool keeps = !errand.owing.empty() || !tree_.all_have(errand.broadcast);
    if (!keeps) {
      errand.handlers.done(errand.sum);
    } else if (Clock::now() >= errand.late_at) {
      errand.late_at = Clock::time_point::max();
      keeps = errand.handlers.late();
    }
    if (keeps) next = std::min(next, errand.late_at);
    entry = keeps ? std::next(entry) : errands_.erase(entry);
  }
  return next;
}

}  // namespace tailrace::runner
