#include "cluster/holder.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "os/kill_point.hpp"
#include "os/text.hpp"

namespace tailrace::detail {
namespace {

/// A burst of versions can fill the mailbox of a member that is merely slow. It gets this long to
/// make room, once, and longer if there is nobody else to keep the version.
constexpr std::chrono::milliseconds grace_for_any{100};
constexpr std::chrono::milliseconds grace_for_the_only{1000};

Result<> gave_up(Deadline deadline, std::string reason) {
  return {deadline.is_immediate() ? Status::would_block : Status::timeout, std::move(reason)};
}

std::string not_handed_over(const std::string& name, Stamp stamp) {
  return fmt::format(
      "nobody has handed over version {} of the persistent buffer {}; its holders may be paused",
      version_of(stamp), text::quoted(name));
}

}  // namespace

std::shared_ptr<Holder> Holder::create(const os::DomainDirectory& directory,
                                       std::shared_ptr<Engine> engine, Holding holding) {
  auto holder = std::make_shared<Holder>(directory, holding);
  const Lock lock(holder->mutex_);
  holder->task_ = std::make_unique<Task>(std::move(engine), holder, &Holder::on_event);
  try {
    if (holding == Holding::everything) holder->join();
  } catch (const Error&) {
    // A node that uses only inproc:// has no need of the directory.
    if (holder->listener_) holder->task_->schedule();
  }
  return holder;
}

void Holder::check_name(std::string_view name) {
  if (text::is_plain_name(name, persistent_name_limit)) return;
  throw InputError(
      fmt::format("{} cannot name a persistent buffer: use up to {} letters, digits, '_', '-' and "
                  "'.', with no '.' first",
                  text::quoted(name), persistent_name_limit));
}

Holder::Holder(const os::DomainDirectory& directory, Holding holding)
    : roster_(directory, holding), holding_(holding) {}

/// Returns false if the member has left.
bool Holder::begin_call() {
  if (closed_) return false;
  if (!listener_) join();
  service();
  return true;
}

void Holder::want(const std::string& name) {
  if (holding_ == Holding::on_demand && wanted_.insert(name).second) review_due_ = true;
}

void Holder::forget_unwanted() {
  std::erase_if(shelves_, [&](const auto& shelf) { return !wants(shelf.first); });
}

void Holder::wait(Lock& lock, Deadline deadline) {
  if (deadline.is_never()) return changed_.wait(lock);
  changed_.wait_until(lock, deadline.time());
}

Result<> Holder::check_room(const std::string& name) const {
  if (is_published(roster_.current(name))) return {};
  const std::vector<std::string> names = roster_.names();
  const auto refuse = [&](const std::string& why) {
    return Result<>(Status::too_large, "cannot publish " + text::quoted(name) + ": " + why);
  };
  if (names.size() >= used_limit && !std::ranges::binary_search(names, name)) {
    return refuse(fmt::format(
        "a domain can use {} names for persistent buffers, removed ones included; use one again",
        used_limit));
  }
  const auto published = [&](const std::string& other) {
    return is_published(roster_.current(other));
  };
  if (names.size() >= published_limit &&
      static_cast<std::size_t>(std::ranges::count_if(names, published)) >= published_limit) {
    return refuse(
        fmt::format("a domain holds at most {} persistent buffers; remove one", published_limit));
  }
  return {};
}

/// Returns whether another member keeps the edition.
Result<bool> Holder::announce(Lock& lock, const Edition& edition) {
  shelve(edition);
  Reach reach;
  for (const Clock::time_point began = Clock::now();;) {
    offer(edition, reach);
    if (std::ranges::includes(stalled_, reach.full) ||
        Clock::now() >= began + (reach.kept ? grace_for_any : grace_for_the_only)) {
      break;
    }
    wait(lock, std::chrono::microseconds(200));
    if (closed_) return Result<>(Status::closed);
  }
  stalled_ = std::move(reach.full);
  os::kill_point("persistent.committing");
  roster_.commit(edition.name, edition.stamp);
  os::kill_point("persistent.committed");
  return bool{reach.kept};
}

Result<Holder::Published> Holder::publish(Edition edition) {
  Lock lock(mutex_);
  if (!begin_call()) return Result<>(Status::closed);
  if (Result<> room = check_room(edition.name); !room) return room;
  want(edition.name);
  os::kill_point("persistent.claiming");
  const std::uint64_t version = roster_.claim(edition.name, version_of(stamp_held(edition.name)));
  os::kill_point("persistent.claimed");
  edition.stamp = stamp_of(version);
  Result<bool> kept = announce(lock, edition);
  if (!kept) return Result<>(kept.status());
  return Published{version, *kept};
}

Result<bool> Holder::remove(const std::string& name) {
  Lock lock(mutex_);
  if (!begin_call()) return Result<>(Status::closed);
  const Stamp stamp = std::max(roster_.current(name), stamp_held(name));
  if (!is_published(stamp)) {
    // Another's removal may be under way, and must not be seen to end after this one.
    if (stamp != 0) roster_.commit(name, stamp);
    return false;
  }
  want(name);
  if (const Result<bool> kept = announce(lock, {name, stamp + 1}); !kept) {
    return Result<>(kept.status());
  }
  return true;
}

Result<Holder::Found> Holder::get(const std::string& name, std::uint64_t after, Deadline deadline) {
  Lock lock(mutex_);
  want(name);
  if (!begin_call()) return Result<>(Status::closed);
  const Stamp current = roster_.current(name);
  if (stamp_held(name) < current) review(true);
  for (;;) {
    const auto shelf = shelves_.find(name);
    if (shelf != shelves_.end()) {
      const auto& [edition, latest] = shelf->second;
      if (edition.memory && edition.stamp >= current && version_of(edition.stamp) > after) {
        return Found{edition, latest};
      }
    }
    if (deadline.passed()) break;
    wait(lock, deadline);
    if (!begin_call()) return Result<>(Status::closed);
  }
  if (is_published(current) && stamp_held(name) < current && search_.active()) {
    return gave_up(deadline, not_handed_over(name, current));
  }
  return gave_up(deadline, after == 0
                               ? "there is no persistent buffer " + text::quoted(name)
                               : fmt::format("the persistent buffer {} has no version above {}",
                                             text::quoted(name), after));
}

Result<std::vector<Edition>> Holder::list(Deadline deadline) {
  struct Listing {
    explicit Listing(Holder& owner) : holder(owner) { ++holder.listing_; }
    ~Listing() {
      --holder.listing_;
      holder.forget_unwanted();
    }
    Holder& holder;
  };
  Lock lock(mutex_);
  const Listing listing(*this);
  if (!begin_call()) return Result<>(Status::closed);
  std::map<std::string, Stamp> awaited;
  for (const std::string& name : roster_.names()) awaited[name] = roster_.current(name);
  review(true);
  for (;;) {
    const auto lacking = std::ranges::find_if(awaited, [&](const auto& entry) {
      const auto& [name, stamp] = entry;
      if (!is_published(stamp)) return false;
      const Stamp held = stamp_held(name);
      return held < stamp || (is_published(held) && !shelves_.at(name).edition.memory);
    });
    // What no living member has is lost, whatever the roster says.
    if (lacking == awaited.end() || !search_.active()) break;
    if (deadline.passed())
      return gave_up(deadline, not_handed_over(lacking->first, lacking->second));
    wait(lock, deadline);
    if (!begin_call()) return Result<>(Status::closed);
  }
  std::vector<Edition> editions;
  for (const auto& [name, shelf] : shelves_) {
    if (shelf.edition.memory) editions.push_back(shelf.edition);
  }
  return editions;
}

void Holder::set_bell(std::shared_ptr<const os::Bell> bell) {
  const Lock lock(mutex_);
  bell_ = std::move(bell);
}

std::vector<Edition> Holder::held() {
  const Lock lock(mutex_);
  std::vector<Edition> editions;
  for (const auto& [name, shelf] : shelves_) {
    if (shelf.edition.memory || !is_published(shelf.edition.stamp))
      editions.push_back(shelf.edition);
  }
  return editions;
}

void Holder::adopt(const Edition& edition) {
  Lock lock(mutex_);
  if (!begin_call() || edition.stamp <= stamp_held(edition.name)) return;
  roster_.reserve(edition.name, version_of(edition.stamp));
  static_cast<void>(announce(lock, edition));
}

void Holder::leave() noexcept {
  const Lock lock(mutex_);
  closed_ = true;
  changed_.notify_all();
  if (!listener_) return;
  roster_.withdraw();
  // Neither step is needed: whoever asked turns to another member, and the next to come tidies.
  const auto if_possible = [](auto step) {
    try {
      step();
    } catch (const std::exception&) {
      return;
    }
  };
  if_possible([&] { hear(); });
  listener_.close();
  callers_.clear();
  shelves_.clear();
  search_ = {};
  if_possible([&] { roster_.tidy(); });
  roster_.withdraw();  // The directory may be empty only now.
}

}  // namespace tailrace::detail
