#include "request/reply_end.hpp"

#include <fmt/core.h>

#include "channel/node_core.hpp"
#include "os/text.hpp"

namespace tailrace::detail {
namespace {

bool is_reply(const Message& answer) noexcept {
  const std::uint16_t kind = answer[answer.size() - 1].header.kind;
  return kind == static_cast<std::uint16_t>(Docket::Kind::reply);
}

bool may_ask(const Correspondent& client) noexcept {
  return client.connected() && client.backlog.empty();
}

std::string reply_too_large(std::size_t bytes) {
  return fmt::format("a reply of {} cannot fit in the `memory` on its way to the client",
                     text::bytes(bytes));
}

}  // namespace

Result<> ReplyEnd::take_locked(Request& request) {
  if (closed_ || ending_) return Status::closed;
  for (std::size_t tries = peers_.size(); tries > 0 && complaints_.empty(); --tries) {
    if (turn_ >= peers_.size()) turn_ = 0;
    const Peer& client = peers_[turn_++];
    if (!may_ask(*client)) continue;
    const Take outcome = client->in.link->take(request.message);
    if (outcome == Take::nothing) continue;
    if (outcome == Take::exhausted) return {Status::exhausted, client->in.link->fault()};
    if (outcome == Take::broken) {
      break_off(*client, client->in.link->fault());
    } else if (const auto docket = Docket::open(request.message);
               docket && docket->kind == Docket::Kind::request) {
      request.end_ = std::static_pointer_cast<ReplyEnd>(shared_from_this());
      request.client_ = client;
      request.number_ = docket->number;
      ++held_;
      ++stats_.requests;
      return {};
    } else {
      request.message = {};
      break_off(*client, fmt::format("the client {} on {} sent something that is no request",
                                     client->name(), address_));
    }
  }
  return complaints_.empty() ? Status::would_block : next_complaint();
}

Result<> ReplyEnd::take(Request& request, bool arm) {
  const std::lock_guard lock(lock_);
  Result<> outcome = take_locked(request);
  while (arm && outcome.status() == Status::would_block && ready_locked(true)) {
    outcome = take_locked(request);
  }
  update_descriptor();
  return outcome;
}

Result<> ReplyEnd::receive(Request& request, Deadline deadline) {
  Result<> outcome;
  const auto attempt = [&](bool arm) {
    outcome = take(request, arm);
    return outcome.status() != Status::would_block;
  };
  if (attempt(false)) return outcome;
  node_->collect_returns();
  if (deadline.is_immediate() ||
      spinner_.spin(deadline, Spinner::eagerly, [&] { return attempt(false); })) {
    return outcome;
  }
  for (const Sleepers::Bed bed(sleepers_); !attempt(true); bed.sleep(deadline)) {
    if (deadline.passed()) return Status::timeout;
  }
  return outcome;
}

bool ReplyEnd::ready_locked(bool arm) {
  if (closed_ || ending_ || !complaints_.empty()) return true;
  for (const Peer& client : peers_) {
    if (!may_ask(*client)) continue;
    if (arm) client->in.link->arm();
    if (client->in.link->has_message()) return true;
  }
  return false;
}

/// After `too_large` the answer is one that says so, and has yet to be put.
Offer ReplyEnd::put(Correspondent& client, Message& answer) {
  const Demand demand = Demand::of(answer);
  const Offer outcome = offer(client, answer, demand);
  if (outcome == Offer::ready) client.out.link->put(answer, demand);
  if (outcome != Offer::too_large) return outcome;
  ++stats_.undelivered;
  const Docket docket{Docket::Kind::too_large, answer[answer.size() - 1].header.frame};
  answer = reason_as_parts(*node_, reply_too_large(demand.bytes));
  docket.close(answer);
  return outcome;
}

Result<> ReplyEnd::answer(Correspondent& client, Docket docket, Message message) {
  const std::size_t bytes = message.payload_bytes();
  docket.close(message);
  const std::lock_guard lock(lock_);
  --held_;
  if (ending_) bell_->ring();
  if (closed_) return Status::closed;
  if (!client.out.link) {
    return {Status::peer_lost,
            fmt::format("the client {} on {} has gone", client.name(), address_)};
  }
  stats_.replies += docket.kind == Docket::Kind::reply ? 1 : 0;
  const Offer outcome = client.backlog.empty() ? put(client, message) : Offer::full;
  if (outcome == Offer::ready) return {};
  client.backlog.push_back(std::move(message));
  hand_over();
  return outcome == Offer::too_large ? Result<>(Status::too_large, reply_too_large(bytes))
                                     : Result<>();
}

/// Returns whether the backlog has gone. If not, the bell rings when more of it may.
bool ReplyEnd::flush(Correspondent& client) {
  for (bool armed = false; !client.backlog.empty();) {
    const Offer outcome = put(client, client.backlog.front());
    if (outcome == Offer::ready) client.backlog.pop_front();
    if (outcome == Offer::full && armed) return false;
    armed = outcome == Offer::full;
    if (armed) client.out.link->arm(false);
  }
  return true;
}

bool ReplyEnd::tend_locked() {
  bool needed = false;
  for (const Peer& client : peers_) {
    // Nobody waits for the answers to what it had still to ask.
    if (client->hung_up) client->in.drop();
    if (client->backlog.empty() || !client->out.link) continue;
    if (flush(*client)) {
      bell_->ring();  // Its requests may be taken again.
    } else {
      needed = true;
    }
  }
  sweep();
  update_descriptor();
  return needed;
}

void ReplyEnd::take_back(Correspondent& client, std::vector<Message> untaken) {
  for (const Message& answer : untaken) stats_.undelivered += is_reply(answer) ? 1 : 0;
  sever(client);
}

void ReplyEnd::sever(Correspondent& client) {
  for (const Message& answer : client.backlog) stats_.undelivered += is_reply(answer) ? 1 : 0;
  client.backlog.clear();
}

void ReplyEnd::on_close() {
  for (const Peer& client : peers_) sever(*client);
}

/// Locked. Asks for a ring when there may be fewer.
std::size_t ReplyEnd::left_to_answer() {
  std::size_t left = held_;
  for (const Peer& client : peers_) {
    if (!client->out.link) continue;
    client->out.link->arm(false);
    left += client->backlog.size() + client->out.link->queued();
  }
  return left;
}

Result<> ReplyEnd::finish(Deadline deadline) {
  const Sleepers::Bed bed(sleepers_);
  node_->end_burst();
  std::size_t left = 0;
  for (;; bed.sleep(deadline)) {
    const std::lock_guard lock(lock_);
    if (closed_) return Status::closed;
    if (!std::exchange(ending_, true)) bell_->ring();
    left = left_to_answer();
    if (left == 0 || deadline.passed()) break;
  }
  hang_up();
  if (left == 0) return {};
  return {expiry_of(deadline),
          fmt::format("{} requests on {} had no answer, or none that was taken", left, address_)};
}

ReplierStats ReplyEnd::stats() const {
  const std::lock_guard lock(lock_);
  ReplierStats stats = stats_;
  stats.clients = connected();
  return stats;
}

}  // namespace tailrace::detail
