#include "link/net/doorway.hpp"

#include <algorithm>

#include "os/inet.hpp"

namespace tailrace::detail::net {

Doorway::~Doorway() {
  for (const auto& listener : listeners_) surroundings_.task->unwatch(listener->descriptor());
}

void Doorway::keep(std::unique_ptr<RailListener> listener) {
  surroundings_.task->watch(listener->descriptor());
  listeners_.push_back(std::move(listener));
  surroundings_.task->schedule();
}

bool Doorway::listen_at(const std::vector<Route>& routes) {
  std::vector<std::unique_ptr<RailListener>> opened;
  std::vector<std::string> names;
  for (const Route& route : routes) {
    for (const RailPlace& place : route.places) {
      // An address may name one place twice, for two connections to it.
      const std::string name = route.kind->scheme() + "://" + place.text;
      if (!route.here() || std::count(names.begin(), names.end(), name) != 0) continue;
      names.push_back(name);
      opened.push_back(route.kind->listen(place.text));
      if (!opened.front()) return false;
      if (!opened.back()) throw Error("the port of " + name + " is taken");
    }
  }
  for (auto& listener : opened) keep(std::move(listener));
  return !opened.empty();
}

std::vector<std::string> Doorway::listen_towards(const std::vector<Route>& routes) {
  std::vector<std::string> places;
  for (const Route& route : routes) {
    const auto away = std::find_if(route.places.begin(), route.places.end(),
                                   [](const RailPlace& place) { return !place.here; });
    try {
      const std::string near =
          route.kind->place_towards((away == route.places.end() ? route.places[0] : *away).text);
      auto listener = near.empty() ? nullptr : route.kind->listen(near);
      if (!listener) continue;
      places.push_back(route.kind->scheme() + "://" + listener->place());
      keep(std::move(listener));
    } catch (const Error&) {
      continue;  // That rail is down, and the others will do.
    }
  }
  return places;
}

std::vector<std::string> Doorway::listen_on(const std::vector<std::string>& rails) {
  std::vector<std::string> places;
  for (const Route& route : routes_to(surroundings_.kinds, rails)) {
    const std::string& wanted = route.places.front().text;
    const bool everywhere = wanted.starts_with("*:");
    const std::vector<std::string> own =
        everywhere ? os::own_addresses() : std::vector<std::string>{};
    const bool six = std::ranges::any_of(own, [](const std::string& one) { return one[0] == '['; });
    auto listener =
        route.kind->listen(everywhere ? (six ? "[::]" : "0.0.0.0") + wanted.substr(1) : wanted);
    if (!listener) throw Error("the port of " + wanted + " is taken");
    std::string place = listener->place();
    if (everywhere) {
      const std::string port = place.substr(place.rfind(':'));
      place = own.empty() ? "127.0.0.1" + port : "";
      for (const std::string& address : own)
        place.append(place.empty() ? "" : " ").append(address + port);
    }
    places.push_back(route.kind->scheme() + "://" + place);
    keep(std::move(listener));
  }
  return places;
}

/// A true caller needs a round trip or two, so one that has had far longer gives way.
bool Doorway::make_room() {
  constexpr auto fair_chance = std::chrono::milliseconds(100);
  if (callers_.size() < caller_limit) return true;
  const auto stranger = std::find_if(callers_.begin(), callers_.end(),
                                     [](const auto& talk) { return !talk->proven(); });
  const auto oldest = stranger == callers_.end() ? callers_.begin() : stranger;
  const auto allowed = stranger == callers_.end() ? 10 * fair_chance : fair_chance;
  if (Clock::now() - (*oldest)->begun < allowed) {
    surroundings_.task->schedule(fair_chance / 4);
    return false;
  }
  callers_.erase(oldest);
  return true;
}

void Doorway::service(const std::function<void(std::unique_ptr<Talk>, Note)>& admit) {
  for (const auto& listener : listeners_) {
    try {
      while (make_room()) {
        std::unique_ptr<Rail> rail = listener->accept();
        if (!rail) break;
        callers_.push_back(std::make_unique<Talk>(std::move(rail), false, *surroundings_.manners,
                                                  surroundings_.task));
      }
    } catch (const Error&) {
      surroundings_.task->schedule(std::chrono::milliseconds(50));  // Descriptors may come free.
    }
  }
  const Clock::time_point now = Clock::now();
  const std::size_t before = callers_.size();
  for (auto caller = callers_.begin(); caller != callers_.end();) {
    std::unique_ptr<Talk>& talk = *caller;
    try {
      if (std::optional<Note> note = talk->hear()) admit(std::move(talk), std::move(*note));
    } catch (const Error&) {
      talk.reset();  // A true caller has been told why. A stranger is no concern of the
                     // application's.
    }
    caller =
        !talk || now - talk->begun >= Talk::patience ? callers_.erase(caller) : std::next(caller);
  }
  if (before == caller_limit && callers_.size() < before) surroundings_.task->schedule();
  if (!callers_.empty())
    surroundings_.task->schedule(callers_.front()->begun + Talk::patience - now);
}

}  // namespace tailrace::detail::net
