#pragma once

// One host's part in finding the processes of a run. Nothing is known of a process until somebody
// asks for it: the question goes along the tree towards its host, whose supervisor has it open its
// door, and each host on the way back remembers the answer for the next to ask.
//
// It promises nothing. Whoever asks does so again until it is answered, so what is lost while the
// tree heals, or a process restarts, needs no repair. Not thread-safe.

#include <functional>

#include "cluster/protocol.hpp"
#include "cluster/tree.hpp"

namespace tailrace::detail {

class ProcessDirectory {
 public:
  /// Gives nothing for a name that it has not heard of.
  using HostOf = std::function<std::optional<Rank>(const std::string& name)>;
  /// To a process of this host.
  using Tell = std::function<void(const std::string& name, const Order& order)>;

  ProcessDirectory(Tree& tree, HostOf host_of, Tell tell)
      : tree_(tree), host_of_(std::move(host_of)), tell_(std::move(tell)) {}

  // From the processes of this host.

  /// Its ports are open, or it has died.
  void note_up(const std::string& name);
  void note_down(const std::string& name);
  /// Returns false if the answer is not for the directory.
  bool hear(const std::string& name, const Answer& answer, Clock::time_point now);

  /// A note from the tree. Throws Error if it is malformed.
  void hear(WireId wire, std::string_view note, Clock::time_point now);

  /// How many processes it knows anything of.
  std::size_t size() const noexcept { return entries_.size(); }

 private:
  /// A process of this host, or a neighbour.
  using Asker = std::variant<std::string, WireId>;

  struct Entry {
    Door door{};
    std::set<Asker> waiting{};
    std::optional<Clock::time_point> asked{};
    bool up = false;  ///< Of a process of this host.
  };

  void look_up(const Lookup& lookup, const Asker& asker, Clock::time_point now);
  void settle(const Found& found);
  void answer(const Asker& asker, const Order& order);
  void summon(const std::string& receiver, const std::vector<std::string>& senders);
  void excuse(const std::string& receiver, const std::string& sender);

  Tree& tree_;
  const HostOf host_of_;
  const Tell tell_;
  std::map<std::string, Entry> entries_;
};

}  // namespace tailrace::detail
