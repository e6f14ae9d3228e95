#pragma once

#include <map>
#include <memory>
#include <string>
#include <tailrace/rail.hpp>
#include <vector>

namespace tailrace::detail::net {

/// One rail of an address.
struct Route {
  std::shared_ptr<RailKind> kind;
  std::vector<RailPlace> places;

  /// Whether this host is the one that it names.
  bool here() const noexcept;
  bool loopback() const noexcept;
};

using RailKinds = std::vector<std::shared_ptr<RailKind>>;

/// Null if there is none such.
std::shared_ptr<RailKind> kind_named(const RailKinds& kinds, std::string_view scheme);

/// Reads "tcp://a:1,b:2,ucx://c:3", in which a rail with no scheme has that of the one before.
/// Throws Error if it is malformed, or names no host.
std::vector<Route> resolve_routes(const RailKinds& kinds, const std::string& text);

/// Reads a peer's places, one for each rail. Throws Error if a kind is unknown.
std::vector<Route> routes_to(const RailKinds& kinds, const std::vector<std::string>& places);
/// Likewise for the places of a Door, which may have alternatives.
std::vector<Route> routes_to_door(const RailKinds& kinds, const std::vector<std::string>& places);

}  // namespace tailrace::detail::net
