#pragma once

// A venue's listeners, and the callers that have yet to say what they want. What strangers can cost
// is bounded: so many at once, each for so long. Not thread-safe: it is under its venue's lock.

#include <functional>
#include <list>

#include "link/net/dial.hpp"

namespace tailrace::detail::net {

class Doorway {
 public:
  static constexpr std::size_t caller_limit = 128;

  explicit Doorway(const Surroundings& surroundings) : surroundings_(surroundings) {}
  Doorway(const Doorway&) = delete;
  Doorway& operator=(const Doorway&) = delete;
  ~Doorway();

  /// Listens at every place of the routes that are this host's. Returns false, and listens at none,
  /// if the first is taken. Throws Error if another is.
  bool listen_at(const std::vector<Route>& routes);
  /// Listens at a free place on the way to each route, and returns them.
  std::vector<std::string> listen_towards(const std::vector<Route>& routes);

  /// Listens on the rails of a Reach, and returns the places of its Door. Throws Error if it
  /// cannot.
  std::vector<std::string> listen_on(const std::vector<std::string>& rails);

  void keep(std::unique_ptr<RailListener> listener);

  /// Gives each caller that has proved itself, with its first note.
  void service(const std::function<void(std::unique_ptr<Talk>, Note)>& admit);

 private:
  bool make_room();

  const Surroundings& surroundings_;
  std::vector<std::unique_ptr<RailListener>> listeners_;
  std::list<std::unique_ptr<Talk>> callers_;  ///< Oldest first.
};

}  // namespace tailrace::detail::net
