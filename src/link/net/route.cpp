#include "link/net/route.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "link/net/wire.hpp"
#include "os/text.hpp"

namespace tailrace::detail::net {
namespace {

/// Takes any scheme off the front of the text.
std::shared_ptr<RailKind> take_scheme(const RailKinds& kinds, std::string& text,
                                      std::shared_ptr<RailKind> kind) {
  const std::size_t divide = text.find("://");
  if (divide != std::string::npos) kind = kind_named(kinds, text.substr(0, divide));
  if (!kind) throw Error(text::quoted(text) + " is on no kind of rail that this node has");
  if (divide != std::string::npos) text.erase(0, divide + 3);
  return kind;
}

}  // namespace

// A name with some addresses here and some elsewhere is another host's: every host may have the
// same address on a bridge of its own.
bool Route::here() const noexcept {
  return std::all_of(places.begin(), places.end(),
                     [](const RailPlace& place) { return place.here; });
}

bool Route::loopback() const noexcept {
  return std::all_of(places.begin(), places.end(),
                     [](const RailPlace& place) { return place.loopback; });
}

std::shared_ptr<RailKind> kind_named(const RailKinds& kinds, std::string_view scheme) {
  const auto found = std::find_if(kinds.begin(), kinds.end(), [&](const auto& kind) {
    return kind && kind->scheme() == scheme;
  });
  return found == kinds.end() ? nullptr : *found;
}

std::vector<Route> resolve_routes(const RailKinds& kinds, const std::string& text) {
  std::vector<Route> routes;
  for (std::size_t at = 0; at <= text.size();) {
    if (routes.size() == rail_limit)
      throw Error(fmt::format("a link has at most {} rails", rail_limit));
    std::string place = text.substr(at, text.find(',', at) - at);
    at += place.size() + 1;
    const auto kind = take_scheme(kinds, place, routes.empty() ? nullptr : routes.back().kind);
    routes.push_back({kind, kind->resolve(place)});
    if (routes.back().places.empty()) throw Error(text::quoted(place) + " names no place");
  }
  return routes;
}

std::vector<Route> routes_to(const RailKinds& kinds, const std::vector<std::string>& places) {
  std::vector<Route> routes;
  for (std::string place : places) {
    const auto kind = take_scheme(kinds, place, nullptr);
    routes.push_back({kind, {{place}}});
  }
  return routes;
}

std::vector<Route> routes_to_door(const RailKinds& kinds, const std::vector<std::string>& places) {
  std::vector<Route> routes = routes_to(kinds, places);
  for (Route& route : routes) {
    const std::string all = std::exchange(route.places, {}).front().text;
    for (std::size_t at = 0; at <= all.size(); at += route.places.back().text.size() + 1) {
      route.places.push_back({all.substr(at, all.find(' ', at) - at)});
    }
  }
  return routes;
}

}  // namespace tailrace::detail::net
