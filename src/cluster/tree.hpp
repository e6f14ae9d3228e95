#pragma once

// One supervisor's place in the tree that carries a run's control. Rank 0 is the root, and the
// parent of rank r is (r - 1) / fan-out.
//
// 1. Every host gets every broadcast, once and in order. A host keeps each until the root knows
//    that all have it, so a child that comes late, or from a lost parent, can be sent the rest.
// 2. A child tells its parent how far its whole subtree has got, what that answers to the root's
//    questions, and which hosts are in it. So the root hears from its children alone, and still
//    knows exactly who is out of reach.
// 3. A host that loses its parent calls its ancestors in turn. The root gives a host up when it has
//    been out of reach for `grace`, and after as long the host gives itself up.
// 4. With multicast, a broadcast is held back from the wires for a moment, and then goes only to
//    those children that have not heard it.
//
// It does no input or output of its own, and reads no clock. Not thread-safe.

#include <deque>
#include <map>
#include <optional>
#include <set>
#include <tailrace/deadline.hpp>

#include "cluster/multicast.hpp"
#include "cluster/tree_frames.hpp"

namespace tailrace::detail {

class Tree {
 public:
  /// How long multicast has, before the tree steps in.
  static constexpr auto multicast_head_start = std::chrono::milliseconds(250);

  struct Terms {
    std::uint64_t run = 0;
    Rank rank = 0;
    std::vector<Contact> ancestors{};  ///< From the parent up to the root.
    Clock::duration grace = std::chrono::seconds(5);
    std::uint64_t broadcasts_before = 0;  ///< Those that were made before it joined.
  };

  struct News {
    enum Kind : std::uint8_t {
      broadcast,
      report,    ///< At the root, `from` a host. Each host's come once, and in order.
      letter,    ///< From the root.
      note,      ///< From the neighbour on `wire`.
      knock,     ///< From a newcomer on `wire`.
      lost,      ///< At the root: the host `from` has been given up.
      stranded,  ///< This host has been, and the payload says why.
    };

    Kind kind = broadcast;
    std::string payload{};
    Rank from = 0;
    WireId wire = 0;
  };

  struct Counts {
    std::uint64_t broadcasts = 0;
    std::uint64_t sends = 0;  ///< Of a broadcast down one wire.
    std::uint64_t multicasts = 0;
  };

  static constexpr Rank parent_of(Rank rank, std::uint32_t fan_out) noexcept {
    return (rank - 1) / fan_out;
  }

  /// The wires must outlive the tree, as must any multicast.
  Tree(Terms terms, Wires& wires, Clock::time_point now);
  void use(Multicast& multicast) noexcept {
    multicast_ = &multicast;
    hears_multicast_ = true;
  }

  // What has happened. Call tick() afterwards, and take the news.

  void hear(WireId wire, std::string_view message);
  void hear_multicast(std::string_view message);
  void note_failure(WireId wire);
  /// Returns when to call again.
  Clock::time_point tick(Clock::time_point now);
  std::optional<News> take_news();
  bool has_news() const noexcept { return !news_.empty(); }

  // For any host.

  Rank rank() const noexcept { return terms_.rank; }
  void report(std::string payload);
  /// Every host must, for each broadcast that asks. It is ignored once the question is closed.
  void answer(tree::Answer own);
  /// Of reports that the root has yet to confirm.
  std::size_t bytes_unconfirmed() const noexcept { return unconfirmed_bytes_; }
  /// The wire on which the way to another host starts, or 0 if there is none just now.
  WireId towards(Rank rank) const;
  void send_note(WireId wire, std::string payload);
  /// The latest broadcast that this host has, and that all hosts below it have.
  std::uint64_t received() const noexcept { return received_; }
  std::uint64_t acknowledged() const noexcept;
  const Counts& counts() const noexcept { return counts_; }

  // For the root, in tree_root.cpp.

  /// That host is about to attach, with `broadcasts_before` equal to received().
  void expect(Rank rank);
  /// Returns the broadcast's number. The root gets it as news too.
  std::uint64_t broadcast(std::string payload);
  /// Likewise, and it is a question until it is closed.
  std::uint64_t ask(std::string payload);
  void close_question(std::uint64_t number) { questions_.erase(number); }
  /// Nothing until every host that has not been given up has answered.
  std::optional<tree::Answer> answer_of_all(std::uint64_t question) const {
    return missing_.empty() ? gather(question) : std::nullopt;
  }
  /// Whether every host that has not been given up has that broadcast.
  bool all_have(std::uint64_t number) const noexcept {
    return missing_.empty() && acknowledged() >= number;
  }
  void send_letter(Rank to, std::string payload);

 private:
  struct Child {
    tree::Standing standing;  ///< Without its lists of hosts.
    std::set<Rank> below{};   ///< Itself included.
    std::uint64_t sent = 0;
  };

  struct Entry {
    Wires::Bytes frame;
    std::optional<Clock::time_point> came{};  ///< Set by the next tick().
  };

  bool is_root() const noexcept { return terms_.rank == 0; }
  void send(WireId wire, const tree::Frame& frame) { wires_.send(wire, tree::encode(frame)); }

  // In tree.cpp: towards the root.
  void hear_parent(tree::Frame frame, Wires::Bytes bytes);
  void accept(tree::Broadcast broadcast, Wires::Bytes frame, bool by_multicast);
  void hear(const tree::Receipt& receipt);
  void seek_parent(Clock::time_point now);
  void tell_parent();

  // In tree_children.cpp.
  void hear_child(WireId wire, tree::Frame frame, Wires::Bytes bytes);
  void hear(WireId wire, const tree::Standing& standing);
  std::optional<tree::Answer> gather(std::uint64_t question) const;
  void drop_child(WireId wire);
  void unroute(Rank rank, WireId wire);
  Clock::time_point relay(Clock::time_point now);

  // In tree_root.cpp.
  void hear(tree::Report report);
  Clock::time_point review(Clock::time_point now);

  const Terms terms_;
  Wires& wires_;
  Multicast* multicast_ = nullptr;
  std::deque<News> news_;
  Counts counts_;

  std::uint64_t received_;
  std::map<std::uint64_t, Entry> log_;
  std::map<std::uint64_t, Wires::Bytes> early_;  ///< By multicast, ahead of their turn.
  bool hears_multicast_ = false;
  /// The open ones, with this host's own answers.
  std::map<std::uint64_t, std::optional<tree::Answer>> questions_;

  WireId parent_ = 0;
  bool adopted_ = false;
  bool shedding_ = false;  ///< It has been an orphan for so long that it takes no children.
  bool stranded_ = false;
  std::size_t calls_ = 0;  ///< Since it was last adopted.
  std::optional<Clock::time_point> orphaned_at_;
  Clock::time_point next_call_{};
  tree::Standing told_;
  std::set<Rank> gained_, lost_;  ///< Since the parent was told.
  std::deque<Wires::Bytes> unconfirmed_;
  std::size_t unconfirmed_bytes_ = 0;
  std::uint64_t reports_ = 0;

  std::map<WireId, Child> children_;
  std::map<Rank, std::vector<WireId>>
      routes_;  ///< For a moment there may be two. The last is best.

  std::map<Rank, std::uint64_t> members_;  ///< With how many reports each has made.
  std::set<Rank> owed_receipts_;
  std::map<Rank, std::optional<Clock::time_point>> missing_;  ///< Since when.
};

}  // namespace tailrace::detail
