// The servers' half of a RequestEnd: choosing one, hearing from it, and losing it. All is locked.

#include <fmt/core.h>

#include <algorithm>

#include "channel/node_core.hpp"
#include "os/text.hpp"
#include "request/docket.hpp"
#include "request/request_end.hpp"

namespace tailrace::detail {
namespace {

bool is_among(const std::vector<TwoWayEnd::Peer>& servers, const TwoWayEnd::Peer& server) {
  return std::find(servers.begin(), servers.end(), server) != servers.end();
}

}  // namespace

bool PendingRequest::release(Correspondent& server) noexcept {
  if (std::erase_if(holders_, [&](const auto& held) { return held.get() == &server; }) == 0) {
    return false;
  }
  --server.awaited;
  return true;
}

bool RequestEnd::tend_locked() {
  const auto owes = [](const Peer& server) { return server->unanswered != 0; };
  const auto idle = [&] {
    // A late reply has to be taken too, or it would hold its server's memory.
    return pending_.empty() && std::none_of(peers_.begin(), peers_.end(), owes);
  };
  // A reply that has come in time counts, however late this runs.
  progress(false);
  if (idle()) return false;
  run_timers();
  progress(true);
  return !idle();
}

void RequestEnd::progress(bool arm) {
  for (bool again = true; again;) {
    bool any_gone = false;
    for (const Peer& server : peers_) {
      take_replies(*server, arm);
      any_gone = any_gone || !server->connected();
    }
    if (any_gone) sweep();
    const std::size_t waited = waiting_.size();
    if (waited != 0) send_waiting(arm);
    // A server that owed nothing before has not been armed.
    again = arm && waiting_.size() != waited;
  }
}

void RequestEnd::take_replies(Correspondent& server, bool arm) {
  while (server.in.link && (server.unanswered != 0 || server.hung_up)) {
    Message message;
    const Take outcome = server.in.link->take(message);
    if (outcome == Take::message) {
      hear(server, message);
    } else if (outcome == Take::broken) {
      break_off(server, server.in.link->fault());
    } else if (outcome == Take::exhausted) {
      return tend_at(Clock::now() + std::chrono::milliseconds(50));
    } else {
      if (!arm) return;
      server.in.link->arm();
      if (!server.in.link->has_message()) return;
    }
  }
}

void RequestEnd::hear(Correspondent& server, Message& message) {
  using Kind = Docket::Kind;
  const auto docket = Docket::open(message);
  if (!docket || docket->kind == Kind::request) {
    return break_off(server, fmt::format("the server {} on {} sent something that is no reply",
                                         server.name(), address_));
  }
  const auto found = pending_.find(docket->number);
  const bool wanted = found != pending_.end() && found->second->release(server);
  // One from before a link was made anew is not in the count, and must not stand in for another.
  server.unanswered -= server.unanswered > server.awaited ? 1 : 0;
  if (!wanted) {
    stats_.late += docket->kind == Kind::reply ? 1 : 0;
    return;
  }
  PendingRequest& request = *found->second;
  if (docket->kind == Kind::reply) {
    ++stats_.replies;
    return finish(request, std::move(message));
  }
  const bool refused = docket->kind == Kind::refusal;
  for (const Peer& peer : peers_) {
    if (peer.get() == &server) request.refusers_.push_back(peer);
  }
  try_again(request, refused && has_fresh_server(request),
            {refused ? Status::refused : Status::too_large,
             fmt::format("the server {} on {} {}: {}", server.name(), address_,
                         refused ? "refused the request" : "could not reply",
                         text::printable(reason_in(message)))});
}

/// After one attempt has failed.
void RequestEnd::try_again(PendingRequest& request, bool allowed, Result<> failure) {
  request.seen_ = true;
  if (!request.holders_.empty()) return;
  if (!allowed || request.attempts_ > request.retry_.times) {
    return finish(request, std::move(failure));
  }
  put_first_in_line(request);
  if (attending_ != 0) bell_->ring();
}

void RequestEnd::put_first_in_line(PendingRequest& request) {
  request.place_ = waiting_.insert(waiting_.begin(), &request);
  request.retry_at_ = Clock::time_point::max();
  set_timer(request);
}

bool RequestEnd::has_fresh_server(const PendingRequest& request) const {
  return std::any_of(peers_.begin(), peers_.end(), [&](const Peer& server) {
    return server->connected() && !is_among(request.refusers_, server);
  });
}

/// `too_large` if it is so for every server that might have it.
Offer RequestEnd::send(PendingRequest& request, bool to_fresh_only) {
  const Demand demand = Demand::of(request.message_);
  const Peer* chosen = nullptr;
  bool any_too_small = false;
  bool any_busy = false;
  for (std::size_t tries = 0; tries < peers_.size(); ++tries) {
    const Peer& server = peers_[(turn_ + tries) % peers_.size()];
    if (!server->connected() || is_among(request.holders_, server) ||
        (to_fresh_only && is_among(request.refusers_, server)) ||
        (chosen != nullptr && (*chosen)->unanswered <= server->unanswered)) {
      continue;
    }
    const Offer outcome =
        server->awaited < per_server_ ? offer(*server, request.message_, demand) : Offer::full;
    if (outcome == Offer::ready) chosen = &server;
    any_too_small = any_too_small || outcome == Offer::too_large;
    any_busy = any_busy || outcome == Offer::full;
  }
  if (chosen == nullptr) return any_too_small && !any_busy ? Offer::too_large : Offer::full;

  Correspondent& server = **chosen;
  // A later offer may have moved the payloads to another pool.
  if (peers_.size() > 1 && offer(server, request.message_, demand) != Offer::ready) {
    return Offer::full;
  }
  Message message =
      request.retry_.times != 0 ? request.message_.share() : std::move(request.message_);
  server.out.link->put(message, demand);
  turn_ = static_cast<std::size_t>(chosen - peers_.data()) + 1;
  ++server.unanswered;
  ++server.awaited;
  request.holders_.push_back(*chosen);
  stats_.retries += request.attempts_++ != 0 ? 1 : 0;
  // A thread that is asleep has armed only the servers that owed it something.
  if (server.unanswered == 1 && attending_ != 0) bell_->ring();
  if (request.retry_.times != 0) {
    const bool again = request.attempts_ <= request.retry_.times;
    request.retry_at_ = again ? Deadline(request.retry_.after).time() : Clock::time_point::max();
    set_timer(request);
  }
  return Offer::ready;
}

void RequestEnd::send_waiting(bool arm) {
  bool armed = false;
  while (!waiting_.empty()) {
    PendingRequest& request = *waiting_.front();
    const Offer outcome = send(request, !request.refusers_.empty() && has_fresh_server(request));
    if (outcome == Offer::ready) {
      waiting_.erase(*std::exchange(request.place_, std::nullopt));
    } else if (outcome == Offer::too_large) {
      finish(request,
             Result<>(Status::too_large,
                      fmt::format("a request of {} cannot fit in the `memory` on its way to a "
                                  "server on {}",
                                  text::bytes(request.message_.payload_bytes()), address_)));
    } else if (!complaints_.empty() && connected() == 0) {
      // While some server is well, a stranger's trouble is no reason to fail the caller.
      finish(request, next_complaint());
    } else if (arm && !armed) {
      for (const Peer& server : peers_) {
        if (server->connected() && server->awaited < per_server_) server->out.link->arm(false);
      }
      armed = true;
      continue;
    } else {
      return;
    }
    armed = false;
  }
}

void RequestEnd::take_back(Correspondent& server, std::vector<Message> untaken) {
  for (; !untaken.empty(); untaken.pop_back()) {
    Message& message = untaken.back();
    const auto found = pending_.find(message[message.size() - 1].header.frame);
    const bool wanted = found != pending_.end() && found->second->release(server);
    server.unanswered -= server.unanswered > server.awaited ? 1 : 0;
    if (!wanted) continue;
    // Nobody has seen it, so this is no retry.
    PendingRequest& request = *found->second;
    stats_.retries -= --request.attempts_ != 0 ? 1 : 0;
    if (request.message_.empty()) request.message_ = std::move(message);
    if (request.holders_.empty()) put_first_in_line(request);
  }
}

void RequestEnd::sever(Correspondent& server) {
  server.unanswered = 0;
  if (server.awaited == 0) return;
  std::map<std::uint64_t, Pending, std::greater<>> held;
  for (const auto& [number, request] : pending_) {
    if (request->release(server)) held.emplace(number, request);
  }
  for (const auto& [number, request] : held) {
    try_again(*request, true,
              {Status::peer_lost, fmt::format("the server {} on {} went away without replying",
                                              server.name(), address_)});
  }
}

}  // namespace tailrace::detail
