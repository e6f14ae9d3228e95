#include "link/net/siblings.hpp"

#include <fmt/core.h>

#include <limits>

namespace tailrace::detail::net {
namespace {

/// By then the sender has sent the body again, and holding it for a paused neighbour is no use.
constexpr auto neighbours_patience = std::chrono::seconds(5);

}  // namespace

std::shared_ptr<Siblings> Siblings::create(const LinkHost& host, std::uint64_t link,
                                           Deliver deliver) {
  auto siblings = std::make_shared<Siblings>(host, std::move(deliver));
  siblings->task_ = std::make_shared<Task>(host.engine, siblings, &Siblings::service);
  siblings->task_->watch(siblings->bell_->descriptor());
  EndInfo end = siblings->end_for(link, false);
  end.adopt_in = [weak = std::weak_ptr(siblings)](std::unique_ptr<InLink> lender) {
    if (const auto alive = weak.lock()) {
      lender->attach(alive->task_);
      alive->lenders_.push_back(std::move(lender));
      alive->task_->schedule();
    }
  };
  try {
    siblings->door_ = meet(host, std::move(end));
  } catch (const Error&) {
    siblings->door_ = nullptr;  // It gets its bodies from the sender, and may still lend them.
  }
  return siblings;
}

EndInfo Siblings::end_for(std::uint64_t link, bool sends) const {
  // The network link's credit bounds what is queued.
  return {.address = fmt::format("local://sibling-{:016x}", link),
          .shape = {.sends = sends},
          .window = std::numeric_limits<std::size_t>::max() / 2,
          .bell = bell_,
          .complain = [](Status, const std::string&) {}};
}

void Siblings::lend(const Rider& rider, Buffer body) {
  const std::lock_guard lock(mutex_);
  to_lend_.emplace_back(rider, std::move(body));
  task_->schedule();
}

void Siblings::service() {
  std::unique_lock lock(mutex_);
  auto fresh = std::exchange(to_lend_, {});
  lock.unlock();
  for (auto& [rider, body] : fresh) {
    if (neighbours_.size() >= rider_limit && !neighbours_.contains(rider.link)) continue;
    Neighbour& neighbour = neighbours_[rider.link];
    if (!neighbour.link) call_on(rider.link, neighbour);
    if (neighbour.bodies.empty()) neighbour.give_up_at = Clock::now() + neighbours_patience;
    neighbour.bodies.emplace_back(Header{.frame = rider.number}, std::move(body));
  }
  for (auto entry = neighbours_.begin(); entry != neighbours_.end();) {
    entry = pass_on(entry->second) ? std::next(entry) : neighbours_.erase(entry);
  }
  lenders_.remove_if([&](const auto& lender) { return !take_from(*lender); });
}

/// The neighbour listened before the sender could name it, so the link is made now or never.
void Siblings::call_on(std::uint64_t link, Neighbour& neighbour) {
  EndInfo end = end_for(link, true);
  end.adopt_out = [&](std::unique_ptr<OutLink> made) {
    made->attach(task_);
    neighbour.link = std::move(made);
  };
  try {
    meet(host_, std::move(end))->leave();
  } catch (const Error&) {
    neighbour.link = nullptr;
  }
}

/// Returns false if the neighbour is to be forgotten.
bool Siblings::pass_on(Neighbour& neighbour) {
  if (!neighbour.link) return false;
  OutLink& link = *neighbour.link;
  if (!link.service()) {
    link.recover();
    return false;
  }
  for (bool armed = false; !neighbour.bodies.empty() && link.terms() != nullptr;) {
    if (link.try_put(neighbour.bodies.front())) {
      neighbour.bodies.pop_front();
    } else if (std::exchange(armed, true)) {
      break;
    } else {
      link.arm(false);
    }
  }
  if (Clock::now() >= neighbour.give_up_at) neighbour.bodies.clear();
  if (!neighbour.bodies.empty()) task_->schedule(neighbours_patience);
  return true;
}

/// Returns false once the link has nothing more to give.
bool Siblings::take_from(InLink& link) {
  const bool alive = link.service();
  link.arm();
  for (;;) {
    Message message;
    const Take outcome = link.take(message);
    if (outcome != Take::message) return alive && outcome != Take::broken;
    Part& part = message[0];
    if (part.payload.size() > inline_limit) deliver_(part.header.frame, std::move(part.payload));
  }
}

}  // namespace tailrace::detail::net
