#pragma once

// The sending side of a network link. It keeps each parcel until the receiver has taken all of its
// messages, and remembers which pieces each rail has yet to prove delivered, so that those of a
// rail that fails can go down another.

#include <deque>
#include <map>

#include "link/net/session.hpp"

namespace tailrace::detail::net {

/// How a link is getting on, for those whose bodies ride with it. Relaxed: it only steers them.
struct Carriage {
  std::atomic<std::uint64_t> arrived{0};
  Hint stalled;
};

/// The parcel of another link, to the same host, that takes this one's body along.
struct Ride {
  std::shared_ptr<const Carriage> carriage;
  std::uint64_t number = 0;
};

/// What has been put, or taken, in all.
struct Tally {
  std::uint64_t messages = 0;
  std::uint64_t slots = 0;
  std::uint64_t bytes = 0;
};

class Outbound final : public Session {
 public:
  /// `largest_body` is the receiver's pool.
  Outbound(SessionTerms given, std::size_t largest_body);

  /// Whether the receiver has spoken on the link.
  bool open() const noexcept { return open_; }
  bool could_ever_take(const Demand& demand) const noexcept;
  bool has_room(const Demand& demand);
  /// As OutLink::put(). With a `ride` the body stays behind; `riders` get it from this receiver.
  void put(Message& message, const Demand& demand, Ride ride, std::span<const Rider> riders);
  bool try_put(Message& message);
  void end();
  void say_goodbye();
  void arm();
  std::uint64_t queued();
  Credit credit();
  void take_acknowledgements(std::vector<std::uint32_t>& numbers);
  void note_drop();
  void note_stall(const Stall& stall);
  Remains recover();

  /// The number that the next message will have. For the owner alone.
  std::uint64_t next_number() const noexcept { return put_.messages; }
  const std::shared_ptr<Carriage>& carriage() const noexcept { return carriage_; }
  /// Whether rides have been working.
  bool may_ride() const noexcept { return !carriage_->stalled && !shuns_rides_; }

  // For any thread of the node.

  /// Sends what is being packed.
  void flush();
  /// Frees what the receiver has taken. With `arm`, the engine does so from now on.
  void collect(bool arm);
  /// The payload bytes that it is keeping: of that pool, or of any if it is null.
  std::size_t bytes_kept(const BlockOwner* pool);

  /// Says that this thread is about to wait. Returns whether it may have left something packed.
  static bool end_burst() noexcept;

 private:
  struct Parcel {
    std::uint64_t number = 0;
    std::uint32_t messages = 0;
    std::uint32_t riders = 0;
    ByteRun frame;  ///< The table, after its head.
    std::uint64_t body_size = 0;
    std::vector<std::pair<std::uint64_t, Buffer>> payloads;  ///< By offset in the body.
    bool table_sent = false;
    Ride ride;
    unsigned beats_overdue = 0;
  };
  /// A parcel's table, or a run of its body.
  struct Piece {
    std::uint64_t number = 0;
    std::uint64_t offset = 0;
    std::uint64_t length = 0;  ///< 0 for the table.
    std::uint64_t frame = 0;   ///< Its place among those of the rail that it went down.
  };

  bool try_put_in_general(Message& message);
  bool fits(const Demand& demand) const noexcept;
  bool fetch_credit(const Demand& demand);
  void pack(Message& message, const Demand& demand);
  void begin_parcel(std::span<const Rider> riders);
  bool parcel_is_full() const noexcept {
    return packing_->frame.size() + packing_->body_size >= packing_limit_;
  }
  void seal();
  void dispatch();
  void recall_rides();
  std::shared_ptr<Parcel> find(std::uint64_t number) const;
  static void add_body(Track& track, const Parcel& parcel, const Piece& piece);

  bool direct(Track& track) override;
  void accept(Track& track) override;
  void hear(const Standing& peers) override;
  void note_frames_read(Track& track, std::uint64_t count) override;
  void describe(Standing& own) override;
  void load(Track& track) override;
  void unload(Track& track) override;
  Clock::duration tend(bool beat) override;
  bool done_with_peer() override { return acknowledgements_ >= peers_.acknowledgements; }
  bool nothing_owed() override {
    return peers_.messages == put_.messages && peers_.has(Standing::ended) == ended_;
  }
  void on_over() override { carriage_->stalled = true; }

  const std::size_t largest_body_;
  const std::size_t packing_limit_;
  const std::shared_ptr<Carriage> carriage_ = std::make_shared<Carriage>();
  Hint open_;
  Hint shuns_rides_;
  unsigned beats_shunning_ = 0;

  Tally put_, taken_;
  std::shared_ptr<Parcel> packing_;  ///< It has a message, and may take more.
  Hint holding_back_;                ///< A timer is set for it.
  Clock::duration hold_for_;
  bool filled_one_ = false;
  Clock::time_point burst_{};
  std::deque<std::shared_ptr<Parcel>> parcels_;
  std::vector<std::shared_ptr<Parcel>> spare_;
  std::deque<Piece> waiting_;
  std::map<const Track*, std::deque<Piece>> unproven_;

  bool ended_ = false;
  bool goodbye_ = false;
  std::uint64_t dropped_ = 0;
  Stall stall_;
  bool news_ = false;
  std::vector<std::uint32_t> acknowledged_;
  std::uint64_t acknowledgements_ = 0;
};

}  // namespace tailrace::detail::net
