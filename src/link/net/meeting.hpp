#pragma once

// A node's place at a meeting point. It is the host if the address is this host's and the port is
// free, and otherwise a guest, which keeps calling, and takes over if it can. Either way it is told
// the same notes. Not thread-safe: it is under its venue's lock.

#include "link/net/doorway.hpp"
#include "link/net/roster.hpp"

namespace tailrace::detail::net {

class Meeting {
 public:
  struct News {
    /// There is a new host, which knows of no end: enrol them all.
    bool began = false;
    /// Nobody could be reached.
    bool unreachable = false;
    /// Something that the user should hear of. It comes again at each try, for ends that are new.
    std::string complaint;
    std::vector<Note> notes;
  };

  Meeting(const Surroundings& surroundings, const std::vector<Route>& routes, Doorway& doorway);

  /// Becomes the host, if it can. Throws Error if this host could listen there, but must not.
  void try_to_host();
  /// What the host would say against the end, where this node is the host.
  std::string objection(const Party& party) const {
    return roster_ ? roster_->objection(party) : "";
  }
  /// Lost if there is no host just now.
  void say(const Note& note);
  /// A caller that is not joining a link.
  void admit(std::unique_ptr<Talk> talk, const Note& first);
  News service();

  bool has_guests() const noexcept { return !guests_.empty(); }

 private:
  /// A talk between host and guest, which ends when either has long been silent.
  struct Line {
    std::unique_ptr<Talk> talk;
    unsigned quiet_beats = 0;
    Clock::time_point next_beat{};
  };

  template <class Hear>
  bool keep_up(Line& line, Hear hear);
  void seek_host();

  const Surroundings& surroundings_;
  const std::vector<Route>& routes_;
  Doorway& doorway_;
  News news_;
  Clock::time_point soonest_beat_{};

  std::optional<Roster> roster_;
  std::map<std::uint64_t, Line> guests_;
  std::uint64_t last_guest_ = Roster::host;

  Dial dial_;
  Line to_host_;
  std::string mismatch_;
  bool met_before_ = false;
};

}  // namespace tailrace::detail::net
