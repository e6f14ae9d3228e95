#pragma once

// One side of a network link: its rails, its heartbeats, and who drives it. The state of the link
// lives here and in no rail, so rails may fail, return and be replaced. A session outlives its
// link's handle, until the peer has all that it is owed.
//
// One mutex guards everything; the channel's lock and a venue's may be held when it is taken.
//
// The engine drives a session, woken by its rails. While the link's owner keeps calling and bytes
// keep moving, the session is *attended*: the owner's calls read and write, with no other thread in
// the way, and the engine only looks in on a timer to see whether they have stopped.

#include <atomic>
#include <list>
#include <mutex>

#include "link/net/track.hpp"
#include "progress/wait.hpp"

namespace tailrace::detail::net {

struct SessionTerms {
  std::uint64_t id = 0;
  std::string address;
  std::string peer;  ///< Its node's name.
  Clock::duration heartbeat{};
  Clock::duration give_up_after{};
  Clock::duration silence_excused{};  ///< As in EndInfo.
  std::size_t window = 0;
  bool at_least_once = false;
  bool follows_stalls = false;           ///< The receiver is to be woken for them.
  std::shared_ptr<const os::Bell> bell;  ///< The owner's.
  /// Scheduled when a rail is wanted, and when the session is over.
  std::weak_ptr<const Task> keeper;
  bool overdraws = false;  ///< As in EndInfo.
};

class Session : public std::enable_shared_from_this<Session> {
 public:
  /// A rail that has said nothing for this many heartbeats is silent.
  static constexpr unsigned silence = 4;

  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  virtual ~Session() = default;

  // For whoever makes its rails.

  virtual void start(const std::shared_ptr<Engine>& engine);
  /// Replaces any rail with that index.
  void add_rail(std::size_t index, std::unique_ptr<Rail> rail);
  bool wants_rail(std::size_t index);
  /// Nobody listens where the peer did.
  void note_refusal();
  /// Somebody does, but does not know of the link.
  void note_stranger();
  /// Hangs up, with no further word.
  void abandon();
  bool over() const noexcept { return over_.load(std::memory_order_acquire); }  // [over]
  /// Whether it has not been heard from for so long that waiting for it is no use.
  bool suspended();
  /// Whether it is well on the way to that.
  bool silent();
  /// Whether it ended in a way that a new link between the same ends could mend.
  bool lost();
  /// Whether the peer has ever spoken on it.
  bool answered();

  /// Does on this thread what the engine would, unless another has the lock.
  void try_round() noexcept;

  // For the link's handle.

  void attach(const std::shared_ptr<Task>& owners_task);
  std::string fault();
  /// The handle has gone.
  void leave() noexcept;

  const SessionTerms terms;

 protected:
  /// Holds the lock for a call of the owner's, and does the engine's round if it could not.
  class Call {
   public:
    explicit Call(Session& session) : session_(session) {
      if (!session_.mutex_.try_lock()) session_.wait_for_lock();
    }
    Call(const Call&) = delete;
    Call& operator=(const Call&) = delete;
    ~Call() {
      session_.mutex_.unlock();
      if (session_.round_due_) session_.try_round();
    }

   private:
    Session& session_;
  };

  explicit Session(SessionTerms given) : terms(std::move(given)) {}

  /// The owner has called. Needs no lock.
  void note_call() noexcept { called_ = true; }
  bool broken() const noexcept { return broken_; }
  bool attended() const noexcept { return attended_; }

  // Locked, as are all the virtual calls.

  /// Reads and writes what can be. Unless `thorough`, it stops reading once satisfied().
  void exchange(bool thorough) noexcept;
  void write() noexcept;
  /// Hands the rails back to the engine, for an owner that is about to sleep.
  void stop_attending() noexcept;
  void send_standing() noexcept;
  /// Rings the owner's bell, if it has asked.
  void wake_owner() noexcept;
  void tell_owner() const;
  bool any_rail_speaks() const noexcept;
  /// Whether its last rail has hung up, and no new one has come yet.
  bool in_doubt() const noexcept { return beats_to_live_ != 0 && !any_rail_speaks(); }
  /// Whether one has spoken lately, and is not just short of silent.
  bool any_rail_is_lively() const noexcept;
  /// Closes the track. If the peer may have `hung_up`, it has only so long to show that it lives.
  void give_up(Track& track, bool hung_up);
  void break_off(const std::exception& error) noexcept;
  void schedule(Clock::duration delay) const { task_->schedule(delay); }

  /// Gives the frame whose head has been read its target. Returns false if that has to wait.
  virtual bool direct(Track& track);
  virtual void accept(Track& /*track*/) {}
  virtual void hear(const Standing& peers) = 0;
  virtual void note_frames_read(Track& /*track*/, std::uint64_t /*count*/) {}
  virtual void describe(Standing& own) = 0;
  virtual bool satisfied() { return false; }
  /// Adds to an empty track's load whatever else should go next.
  virtual void load(Track& track) = 0;
  /// The track is about to be destroyed.
  virtual void unload(Track& track) = 0;
  /// The engine's round, or its stand-in. Returns how soon it wants the next.
  virtual Clock::duration tend(bool beat) = 0;
  /// Whether the peer, which is leaving, has nothing more to give or take.
  virtual bool done_with_peer() { return true; }
  /// Whether a side that is leaving has no reason to wait for a new rail.
  virtual bool nothing_owed() { return true; }
  virtual void on_leave() {}
  virtual void on_over() {}

  std::mutex mutex_;
  std::unique_ptr<Task> task_;
  std::list<Track> tracks_;
  Standing peers_;
  bool leaving_ = false;
  bool armed_ = false;

 private:
  void wait_for_lock();
  void run();
  void round();
  void choose_driver(Clock::time_point now);
  void beat(Clock::time_point now);
  bool read(Track& track, bool thorough);
  void take_frame(Track& track);
  bool write(Track& track);
  unsigned beats_of_grace(bool expected_soon) const noexcept;
  void close_tracks();
  void finish() noexcept;
  void tell_keeper() const;
  std::uint64_t bytes_moved() const noexcept;

  std::weak_ptr<Task> owners_task_;
  std::atomic<bool> over_{false};
  std::string fault_;
  Hint broken_;
  bool lost_ = false;
  std::uint64_t serial_ = 0;

  Hint called_;
  Hint attended_;
  Hint round_due_;  ///< The engine found the lock taken.
  std::atomic<unsigned> waiting_for_lock_{0};
  Clock::duration look_in_after_{};
  Clock::time_point last_look_{};
  std::uint64_t moved_at_last_look_ = 0;

  Clock::time_point next_beat_{};
  Clock::time_point last_heard_{};
  unsigned beats_to_live_ = 0;  ///< After a hang-up; 0 while the peer is not in doubt.
};

}  // namespace tailrace::detail::net
