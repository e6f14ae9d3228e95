#pragma once

// The receiving side of a network link. It puts parcels together from frames that come by any rail,
// in any order and perhaps twice, and hands their messages out in order. Bodies land straight in
// the node's pool. Nothing is believed before it is checked, and a sender gets no more memory than
// its credit allows.
//
// The parcel being taken from, and the counts of what has been taken, are the owner's, and need no
// lock.

#include <deque>
#include <map>

#include "link/net/session.hpp"
#include "link/number_ring.hpp"
#include "link/rendezvous.hpp"

namespace tailrace::detail::net {

class Siblings;

class Inbound final : public Session {
 public:
  /// With `shares_bodies`, it passes bodies to and from other subscribers on this host.
  Inbound(SessionTerms given, LinkHost host, bool shares_bodies);

  void start(const std::shared_ptr<Engine>& engine) override;

  Take take(Message& message) {
    return reader_.at_end() && !next_parcel() ? idle_outcome() : take_from_parcel(message);
  }
  bool has_message() noexcept { return !reader_.at_end() || next_parcel() || broken(); }
  bool ended() const noexcept { return ended_.load(std::memory_order_acquire); }  // [ended]
  bool said_goodbye() noexcept;
  void arm() noexcept;
  std::uint64_t dropped() noexcept;
  Stall stall() noexcept;

  /// A body that has come by way of another subscriber.
  void adopt_body(std::uint64_t number, Buffer body);

 private:
  struct Parcel {
    std::uint32_t messages = 0;  ///< 0 until its table has come.
    std::uint32_t riders = 0;
    ByteRun table;
    std::uint64_t body_size = 0;
    Buffer body;
    std::uint64_t filled = 0;                       ///< Every byte before this has come.
    std::map<std::uint64_t, std::uint64_t> beyond;  ///< Runs that came early, by first byte.
  };

  Take take_from_parcel(Message& message);
  Take idle_outcome() const noexcept { return broken() ? Take::broken : Take::nothing; }
  bool next_parcel() noexcept;
  Buffer cut_from_body(std::uint64_t size, bool writable);
  void report();
  bool unreported() const noexcept;
  bool starved() const noexcept;
  bool is_cut_off() noexcept;

  Parcel* parcel_for(std::uint64_t number, std::uint64_t body_size);
  bool direct_chunk(Track& track);
  Buffer allocate_body(std::uint64_t number, std::size_t size);
  void clear_the_way();
  void note_arrivals();

  bool direct(Track& track) override;
  void accept(Track& track) override;
  void hear(const Standing& peers) override;
  void describe(Standing& own) override;
  bool satisfied() override { return !whole_.empty(); }
  void load(Track& track) override;
  void unload(Track& track) override;
  Clock::duration tend(bool beat) override;
  bool done_with_peer() override { return leaving_ || arrived_ == peers_.messages; }
  void on_leave() override;
  void on_over() override;

  const LinkHost host_;
  const bool shares_bodies_;
  std::shared_ptr<Siblings> siblings_;

  // The owner's. Relaxed: each count only rises, and any mixture of old and new is a safe credit.
  Parcel current_;
  TableReader reader_;
  std::uint64_t body_used_ = 0;
  std::atomic<std::uint64_t> taken_messages_{0}, taken_slots_{0}, taken_bytes_{0};
  std::uint64_t report_at_slots_ = 0;
  std::uint64_t report_at_bytes_ = 0;
  std::uint64_t last_frame_ = 0;
  bool took_a_body_ = false;
  bool was_empty_ = false;
  std::uint64_t takes_at_last_look_ = 0;
  unsigned looks_skipped_ = 0;

  Hint has_whole_;
  Hint report_timed_;  ///< A timer is set that will tell the sender what has been taken.
  std::atomic<bool> ended_{false};

  std::map<std::uint64_t, Parcel> partial_;
  std::deque<Parcel> whole_;
  std::vector<ByteRun> spare_tables_;
  std::uint64_t arrived_ = 0;
  std::uint64_t table_bytes_ = 0;  ///< Of the partial and the whole parcels.
  std::uint64_t body_bytes_ = 0;
  Standing reported_;
  Clock::duration retry_after_{};
  std::uint64_t heard_ = 0;  ///< Changes whenever anything comes.
  Clock::time_point heard_at_ = Clock::now();
  std::uint64_t stuck_at_ = 0;
  unsigned beats_stuck_ = 0;

  /// Receipts write here. What has been read from it is kept until the sender has heard of it.
  struct Receipted {
    NumberRing ring;
    WakeFlag wanted;
  };
  std::shared_ptr<Receipted> receipted_;
  std::shared_ptr<const os::Bell> receipts_bell_;
  std::shared_ptr<Acknowledger> acknowledger_;
  std::uint32_t receipts_read_ = 0;
  std::deque<std::uint32_t> unheard_;
  std::uint64_t acknowledgements_heard_ = 0;
  std::uint64_t acknowledgements_sent_ = 0;
};

}  // namespace tailrace::detail::net
