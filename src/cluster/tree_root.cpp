// What only the root of the tree does.

#include <algorithm>
#include <utility>

#include "cluster/tree.hpp"

namespace tailrace::detail {

void Tree::expect(Rank rank) {
  members_[rank] = 0;
  missing_[rank].reset();
}

std::uint64_t Tree::broadcast(std::string payload) {
  // A host that is out of reach may come back, and need all that it has not acknowledged.
  const bool all_counted = missing_.empty() && lost_.empty();
  tree::Broadcast next{received_ + 1, all_counted ? acknowledged() : 0, {}, std::move(payload)};
  for (const auto& [question, own] : questions_) next.questions.push_back(question);
  Wires::Bytes frame = tree::encode(next);
  ++counts_.broadcasts;
  if (multicast_ != nullptr && multicast_->send(*frame)) ++counts_.multicasts;
  accept(std::move(next), std::move(frame), false);
  return received_;
}

std::uint64_t Tree::ask(std::string payload) {
  questions_.try_emplace(received_ + 1);
  return broadcast(std::move(payload));
}

void Tree::send_letter(Rank to, std::string payload) {
  if (to == 0) return news_.push_back({News::letter, std::move(payload)});
  send(towards(to), tree::Letter{to, std::move(payload)});
}

void Tree::hear(tree::Report report) {
  const auto member = members_.find(report.from);
  if (member == members_.end() || report.number != member->second + 1) return;
  ++member->second;
  owed_receipts_.insert(report.from);
  news_.push_back({News::report, std::move(report.payload), report.from});
}

Clock::time_point Tree::review(Clock::time_point now) {
  for (const Rank rank : std::exchange(lost_, {})) {
    if (members_.contains(rank)) missing_.try_emplace(rank);
  }
  for (const Rank rank : std::exchange(gained_, {})) {
    const auto member = members_.find(rank);
    missing_.erase(rank);
    owed_receipts_.erase(rank);
    send(towards(rank), member == members_.end() ? tree::Frame(tree::Expel{rank})
                                                 : tree::Receipt{rank, member->second, true});
  }
  for (const Rank rank : std::exchange(owed_receipts_, {})) {
    send(towards(rank), tree::Receipt{rank, members_.at(rank), false});
  }

  Clock::time_point next = Clock::time_point::max();
  for (auto entry = missing_.begin(); entry != missing_.end();) {
    auto& [rank, since] = *entry;
    if (!since) since = now;
    if (now < *since + terms_.grace) {
      next = std::min(next, *since + terms_.grace);
      ++entry;
      continue;
    }
    members_.erase(rank);
    news_.push_back({.kind = News::lost, .from = rank});
    entry = missing_.erase(entry);
  }
  return next;
}

}  // namespace tailrace::detail
