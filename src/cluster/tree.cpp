// A host's dealings with its parent.

#include "cluster/tree.hpp"

#include <algorithm>

#include "cluster/fields.hpp"

namespace tailrace::detail {

Wires::Bytes tree::encode(const Frame& frame) {
  return std::make_shared<const std::string>(fields::pack(frame));
}

tree::Frame tree::decode(std::string_view bytes) { return fields::unpack<Frame>(bytes); }

Tree::Tree(Terms terms, Wires& wires, Clock::time_point now)
    : terms_(std::move(terms)), wires_(wires), received_(terms_.broadcasts_before) {
  if (!is_root()) seek_parent(now);
}

void Tree::hear(WireId wire, std::string_view message) {
  try {
    tree::Frame frame = tree::decode(message);
    auto bytes = std::make_shared<const std::string>(message);
    if (auto* const note = std::get_if<tree::Note>(&frame)) {
      news_.push_back({.kind = News::note, .payload = std::move(note->payload), .wire = wire});
    } else if (auto* const knock = std::get_if<tree::Knock>(&frame)) {
      news_.push_back({.kind = News::knock, .payload = std::move(knock->payload), .wire = wire});
    } else if (wire == parent_) {
      hear_parent(std::move(frame), std::move(bytes));
    } else {
      hear_child(wire, std::move(frame), std::move(bytes));
    }
  } catch (const Error&) {
    wires_.close(wire);
    note_failure(wire);
  }
}

void Tree::hear_parent(tree::Frame frame, Wires::Bytes bytes) {
  const auto addressee = [&](const auto& any) {
    if constexpr (requires { any.to; }) return any.to;
    return terms_.rank;
  };
  if (const Rank to = std::visit(addressee, frame); to != terms_.rank) {
    if (const WireId wire = towards(to); wire != parent_) wires_.send(wire, std::move(bytes));
  } else if (std::holds_alternative<tree::Adopted>(frame)) {
    adopted_ = true;
    shedding_ = false;
    calls_ = 0;
    orphaned_at_.reset();
  } else if (auto* const next = std::get_if<tree::Broadcast>(&frame)) {
    accept(std::move(*next), std::move(bytes), false);
  } else if (const auto* const receipt = std::get_if<tree::Receipt>(&frame)) {
    hear(*receipt);
  } else if (auto* const letter = std::get_if<tree::Letter>(&frame)) {
    news_.push_back({News::letter, std::move(letter->payload)});
  } else if (std::holds_alternative<tree::Expel>(frame) && !std::exchange(stranded_, true)) {
    news_.push_back({News::stranded, "the run has gone on without this host"});
  }
}

void Tree::hear_multicast(std::string_view message) {
  tree::Frame frame = tree::decode(message);
  auto* const next = std::get_if<tree::Broadcast>(&frame);
  if (next != nullptr) accept(std::move(*next), std::make_shared<const std::string>(message), true);
}

void Tree::accept(tree::Broadcast broadcast, Wires::Bytes frame, bool by_multicast) {
  constexpr std::size_t most_early = 256;
  if (by_multicast) hears_multicast_ = true;
  if (broadcast.number <= received_) return;
  if (broadcast.number > received_ + 1) {
    if (early_.size() < most_early) early_[broadcast.number] = std::move(frame);
    return;
  }
  hears_multicast_ = by_multicast;
  for (;;) {
    log_[++received_] = {std::move(frame)};
    log_.erase(log_.begin(), log_.upper_bound(broadcast.stable));
    const auto is_open = [&](std::uint64_t number) {
      return std::ranges::count(broadcast.questions, number) != 0;
    };
    std::erase_if(questions_, [&](const auto& entry) { return !is_open(entry.first); });
    if (is_open(received_)) questions_.try_emplace(received_);
    news_.push_back({News::broadcast, std::move(broadcast.payload)});
    early_.erase(received_);
    const auto next = early_.find(received_ + 1);
    if (next == early_.end()) return;
    frame = next->second;
    broadcast = std::get<tree::Broadcast>(tree::decode(*frame));
  }
}

void Tree::answer(tree::Answer own) {
  const auto question = questions_.find(own.question);
  if (question != questions_.end()) question->second = std::move(own);
}

void Tree::report(std::string payload) {
  if (is_root()) return news_.push_back({News::report, std::move(payload)});
  unconfirmed_.push_back(tree::encode(tree::Report{terms_.rank, ++reports_, std::move(payload)}));
  unconfirmed_bytes_ += unconfirmed_.back()->size();
  if (adopted_) wires_.send(parent_, unconfirmed_.back());
}

void Tree::hear(const tree::Receipt& receipt) {
  while (!unconfirmed_.empty() && reports_ - unconfirmed_.size() < receipt.number) {
    unconfirmed_bytes_ -= unconfirmed_.front()->size();
    unconfirmed_.pop_front();
  }
  if (!receipt.resend) return;
  for (const Wires::Bytes& report : unconfirmed_) wires_.send(parent_, report);
}

WireId Tree::towards(Rank rank) const {
  const auto route = routes_.find(rank);
  return route != routes_.end() ? route->second.back() : parent_;
}

void Tree::send_note(WireId wire, std::string payload) {
  if (wire != 0) send(wire, tree::Note{std::move(payload)});
}

void Tree::note_failure(WireId wire) {
  if (wire != parent_) return drop_child(wire);
  parent_ = 0;
  adopted_ = false;
  // An ancestor that refuses is passed over at once, but a whole round is not repeated at once.
  if (calls_ % terms_.ancestors.size() != 0 || calls_ == 0) next_call_ = {};
}

void Tree::seek_parent(Clock::time_point now) {
  if (!orphaned_at_) orphaned_at_ = now;
  if (now - *orphaned_at_ >= terms_.grace && !std::exchange(stranded_, true)) {
    news_.push_back({News::stranded, "this host has lost touch with the run"});
  }
  // They may be able to reach what this host cannot.
  shedding_ = now - *orphaned_at_ >= terms_.grace / 2;
  while (shedding_ && !children_.empty()) {
    wires_.close(children_.begin()->first);
    drop_child(children_.begin()->first);
  }
  if (stranded_ || now < next_call_) return;

  if (parent_ != 0) wires_.close(parent_);
  parent_ = wires_.dial(terms_.ancestors[calls_++ % terms_.ancestors.size()]);
  next_call_ = now + terms_.grace / 4;
  told_ = {};
  lost_.clear();
  gained_ = {terms_.rank};
  for (const auto& [rank, wires] : routes_) gained_.insert(rank);
}

void Tree::tell_parent() {
  const std::uint64_t all = acknowledged();
  std::vector<tree::Answer> answers;
  for (const auto& [question, own] : questions_) {
    if (std::optional<tree::Answer> whole = gather(question)) answers.push_back(std::move(*whole));
  }
  // Without multicast the parent knows what this host has been sent.
  if (gained_.empty() && lost_.empty() && told_.acknowledged == all && told_.answers == answers &&
      (multicast_ == nullptr ||
       (told_.own == received_ && told_.hears_multicast == hears_multicast_))) {
    return;
  }
  told_ = {
      terms_.run,        terms_.rank, received_, all, hears_multicast_, terms_.broadcasts_before,
      std::move(answers)};
  tree::Standing standing = told_;
  standing.gained.assign(gained_.begin(), gained_.end());
  standing.lost.assign(lost_.begin(), lost_.end());
  gained_.clear();
  lost_.clear();
  send(parent_, standing);
}

Clock::time_point Tree::tick(Clock::time_point now) {
  Clock::time_point next = is_root() ? review(now) : Clock::time_point::max();
  if (!is_root() && !adopted_) {
    seek_parent(now);
    if (!stranded_) next = std::min(next_call_, *orphaned_at_ + terms_.grace);
  }
  if (parent_ != 0) tell_parent();
  return std::min(next, relay(now));
}

std::optional<Tree::News> Tree::take_news() {
  if (news_.empty()) return std::nullopt;
  News news = std::move(news_.front());
  news_.pop_front();
  return news;
}

}  // namespace tailrace::detail
