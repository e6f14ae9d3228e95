#pragma once

// The root's part in side notes (see workers/notes.hpp). It places workers, passes on what is said
// of them, and speaks for the hosts that are lost. To a device that has opened its group it passes
// on every rank's door and end; of any other it says nothing.

#include "run/console.hpp"
#include "run/root/herald.hpp"
#include "workers/notes.hpp"

namespace tailrace::runner {

class Broker {
 public:
  Broker(const Census& census, Herald& herald, Console& console, bool in_cluster)
      : census_(census), herald_(herald), console_(console), in_cluster_(in_cluster) {}

  /// Throws Error if the note is malformed.
  void hear(Rank from, const detail::PackedNote& packed);
  /// A life of the replica has ended: at that stage, or by a crash if it is `waiting`.
  void note_end(ReplicaId id, Stage stage);
  /// Before its replicas are marked as lost.
  void lose(Rank host);

 private:
  struct Placement {
    Rank master = 0;
    Rank worker = 0;
  };

  void decree(const detail::SideNote& note);
  void place(Rank from, detail::Hire hire);
  void note_end(const detail::RankEnd& end);

  const Census& census_;
  Herald& herald_;
  Console& console_;
  const bool in_cluster_;
  std::map<detail::WorkerTicket, Placement> workers_;
  std::map<Rank, std::size_t> loads_;  ///< How many of those each host has.
  std::set<std::uint32_t> grouped_;    ///< The devices that have opened their groups.
  std::map<ReplicaId, detail::RankEnd> ends_;
};

}  // namespace tailrace::runner
