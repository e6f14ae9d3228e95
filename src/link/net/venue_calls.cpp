// A venue with no meeting point, whose owner says whom to call and when to listen.

#include "link/net/venue.hpp"
#include "os/identity.hpp"

namespace tailrace::detail::net {

std::vector<std::string> Venue::open_door(const std::vector<std::string>& rails) {
  const std::lock_guard lock(mutex_);
  if (door_.empty() && doorway_) door_ = doorway_->listen_on(rails);
  return door_;
}

void Venue::close_door() noexcept {
  const std::lock_guard lock(mutex_);
  door_.clear();
  if (doorway_) doorway_.emplace(surroundings_);
}

void Venue::call(std::uint64_t end, std::uint64_t peer, const std::vector<std::string>& places,
                 std::function<void(const std::string&)> missed) {
  std::vector<Route> routes = routes_to_door(surroundings_.kinds, places);
  const std::lock_guard lock(mutex_);
  const auto member = members_.find(end);
  if (member == members_.end()) return;
  Tie& tie = ties_[{os::random_id(), end}] = {.own = member->second.party,
                                              .peer = peer,
                                              .routes = std::move(routes),
                                              .missed = std::move(missed)};
  tie.dials.emplace_back(surroundings_, tie.routes);
  surroundings_.task->schedule();
}

void Venue::cut_off(const std::string& peer) {
  const std::lock_guard lock(mutex_);
  cut_off_.insert(peer);
  for (auto& [link, tie] : ties_) {
    if (tie.session && tie.session->terms.peer == peer) tie.session->abandon();
  }
}

}  // namespace tailrace::detail::net
