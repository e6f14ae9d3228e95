#pragma once

// All that a node has at one network address: its ends there, its place at the meeting point, and
// their links, for which it makes rails, at first and whenever one is lost.
//
// Thread-safe, under one mutex. A channel's lock, and a session's, are taken under it.

#include <condition_variable>
#include <mutex>
#include <set>

#include "link/net/meeting.hpp"
#include "link/net/session.hpp"

namespace tailrace::detail::net {

class LinkMaker;

class Venue : public std::enable_shared_from_this<Venue> {
 public:
  static std::shared_ptr<Venue> create(Surroundings surroundings, std::vector<Route> routes,
                                       std::shared_ptr<LinkMaker> maker);
  Venue(Surroundings surroundings, std::vector<Route> routes, std::shared_ptr<LinkMaker> maker);

  /// Throws Error if this node is the host and another end disagrees, or if it cannot listen.
  void add(Party party, EndInfo info);
  void remove(std::uint64_t end) noexcept;
  /// The end is a sender that has ended its stream. Until the deadline it still tells that to the
  /// receivers that were there, and to which it had no link yet.
  void retire(std::uint64_t end, Clock::time_point deadline) noexcept;

  /// Waits until no peer that answers is owed anything, and then hangs up on all.
  void close(Clock::time_point deadline) noexcept;
  /// Whether it has no end, link or guest.
  bool unused();

  // With no routes it has no meeting point, and takes these in its place. See Switchboard.

  std::vector<std::string> open_door(const std::vector<std::string>& rails);
  void close_door() noexcept;
  /// `missed` runs under the venue's lock.
  void call(std::uint64_t end, std::uint64_t peer, const std::vector<std::string>& places,
            std::function<void(const std::string&)> missed);
  void cut_off(const std::string& peer);

 private:
  struct Member {
    Party party;
    EndInfo info;
    bool enrolled = false;
    std::optional<Clock::time_point> enrol_again_at{};
    std::optional<Clock::time_point> retired_until{};
    std::set<std::uint64_t> expected{};  ///< Peers that it has heard of, and has no link to.
    std::set<std::uint64_t> shunned{};   ///< Peers that broke the protocol.
    unsigned failed_calls = 0;
    std::string last_complaint{};
  };
  /// A link, from its first call until its session is over.
  struct Tie {
    Party own;
    std::uint64_t peer = 0;
    std::shared_ptr<Session> session{};
    // The dialler's: one for all places at first, and then one for each rail.
    std::vector<Route> routes{};
    std::list<Dial> dials{};
    std::set<std::string> answered{};  ///< Places where the peer has been found.
    std::function<void(const std::string&)> missed{};
  };
  /// A rail that joins its link as soon as the answer to its caller has gone.
  struct Answer {
    std::unique_ptr<Talk> talk;
    std::weak_ptr<Session> session{};
    std::size_t rail = 0;
  };
  /// By link and by own end, since both ends of a link may be here.
  using Ties = std::map<std::pair<std::uint64_t, std::uint64_t>, Tie>;

  bool directed() const noexcept { return routes_.empty(); }
  void service();
  void hear(const Meeting::News& news);
  void hear(const Note& note);
  void tend_members();
  void enrol(Member& member);
  void enrol_later(Member& member) const;
  static void complain(Member& member, const std::string& why);
  bool owes_anything();
  void shut();

  Ties::iterator tie_between(std::uint64_t end, std::uint64_t peer);
  void introduce(Member& member, const Introduce& introduction);
  void answer(std::unique_ptr<Talk> talk, const Join& join);
  Tie* tie_for(const Join& join, Clock::duration heartbeat);
  void finish_answers();
  bool establish(std::uint64_t link, Tie& tie, const Party& peer, Clock::duration heartbeat);
  bool call_first(std::uint64_t link, Tie& tie);
  static void call_again(std::uint64_t link, Tie& tie, Dial& dial);
  bool tend(std::uint64_t link, Tie& tie);

  Surroundings surroundings_;
  const std::vector<Route> routes_;
  const std::shared_ptr<LinkMaker> maker_;

  std::mutex mutex_;
  std::condition_variable serviced_;
  std::optional<Doorway> doorway_;  ///< This and the meeting are there while they are of use.
  std::optional<Meeting> meeting_;
  std::vector<std::string> door_;
  std::map<std::uint64_t, Member> members_;
  Ties ties_;
  std::list<Answer> answers_;
  std::set<std::string> cut_off_;
};

}  // namespace tailrace::detail::net
