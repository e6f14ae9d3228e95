#pragma once

// One connection of one member, from connect to disconnect: its peers, and the transfers under way.
//
// On one host a sender lends its buffer to each receiver, which copies its piece out. Otherwise it
// packs each piece into chunks, a few ahead of the receiver's credit. Credit frees the buffer or
// the chunk, so every queue here has a fixed size.
//
// The hub's lock guards everything. work() lets it go while it copies; `busy_` then keeps the
// pieces and the scratch memory for that one thread, which holds its own handles to all else that
// it uses.

#include <mutex>

#include "reorg/courier.hpp"
#include "reorg/piece.hpp"
#include "reorg/ring.hpp"
#include "reorg/stock.hpp"
#include "reorg/terms.hpp"

namespace tailrace::detail::reorg {

/// What a reorg is, as one member sees it.
struct Charter {
  std::string name;
  Terms terms;
  BySide<std::vector<int>> members;          ///< By rank. Empty for a side that is not yet known.
  BySide<std::optional<std::size_t>> ranks;  ///< This member's.
  int self = 0;
  bool pipeline = false;
  std::string address;
  std::size_t staging = 0;

  /// As in "rank 3" or "sending rank 3".
  std::string label(int member) const;
  /// Puts the reorg's name before the reason.
  Result<> failure(Status status, const std::string& reason) const;
};

/// The buffer and the extents of one transfer.
struct Transfer {
  std::shared_ptr<Slot> slot{};
  Shape shape{};
};

class Session {
 public:
  using Lock = std::unique_lock<std::mutex>;
  struct Memory {
    BySide<std::shared_ptr<Stock>> stocks{};
    Buffer staging{};
    Buffer scratch{};
  };

  Session(Charter charter, std::shared_ptr<NodeCore> node, Memory memory);
  const std::shared_ptr<Courier>& courier() const noexcept { return courier_; }

  // Connecting and disconnecting.

  void start(std::shared_ptr<Courier> courier);
  /// Nothing while it has to go on, and otherwise how it ended. `due` is lowered to the time at
  /// which that may change by itself.
  std::optional<Result<>> connecting(Deadline deadline, Clock::time_point& due);
  bool steady() const noexcept { return connected_ && !disconnecting_; }
  void begin_disconnecting();
  std::optional<Result<>> disconnecting(Deadline deadline);
  /// Tells the peers, unless it has failed already.
  void fail(Status status, std::string reason);
  /// Lets its memory go, and returns how many transfers were never got.
  std::uint64_t close() noexcept;
  /// Both are ok unless it has failed.
  Status status() const noexcept { return status_; }
  Result<> failure() const;
  /// As in "rank 3 ('name')".
  std::string own_label() const;

  // As Courier::Listener.

  void hear(int member, Message note);
  void reached(int member);
  void lost(int member, const std::string& why);

  // Transfers.

  void put(const Transfer& transfer);
  /// Nothing while a receiver has to wait. If it is ok, take_arrival() gives the next transfer.
  std::optional<Status> arrival() const noexcept;
  Transfer take_arrival() noexcept;
  /// Whom a get() on that side is waiting for; "" if for no peer.
  std::string awaited(Side side) const;
  /// Copies one window, and returns whether there was anything to do.
  bool work(Lock& lock);

 private:
  static constexpr std::size_t chunks_ahead = 8;
  static constexpr std::size_t direct_window = std::size_t{1} << 20U;

  struct Outflow {
    Piece piece;
    std::size_t bytes = 0;  ///< Of the sender's share.
    Tiling tiling{};
    Ring<Transfer> transfers{};  ///< Until they are packed or, if they are lent, credited.
    std::size_t chunk = 0;       ///< 0 if buffers are lent.
    std::size_t staging_at = 0;
    std::uint64_t transfer = 0;  ///< The next to be lent, or the one being packed.
    std::uint64_t window = 0;
    std::uint64_t notes = 0;
    std::uint64_t credited = 0;
    bool ended = false;
    bool finished = false;
  };
  struct Inflow {
    Piece piece;
    std::size_t bytes = 0;  ///< Of the sender's share.
    Tiling tiling{};
    Ring<Message> notes{};
    std::size_t stretch = direct_window;  ///< The most that is copied from a loan at a time.
    std::size_t chunk = 0;
    std::uint64_t transfer = 0;
    std::uint64_t window = 0;
    std::uint64_t done = 0;
    std::uint64_t credited = 0;
    bool ended = false;
    bool finished = false;
  };
  struct Peer {
    int member = 0;
    std::string node{};
    std::uint64_t number = 0;  ///< Of its latest hello.
    bool connected = false;
    bool gone = false;
    std::optional<Outflow> out{};
    std::optional<Inflow> in{};

    /// Whether nothing more is to be heard from it.
    bool said_all() const noexcept {
      return gone || ((!out || out->finished) && (!in || in->ended));
    }
  };
  struct Arrival {
    Transfer transfer{};
    std::size_t missing = 0;  ///< Pieces.
    int first_sender = 0;
  };

  std::string label(const Peer& peer) const;
  template <class Which>
  std::string labels(Which which) const;
  Peer* find(int member) noexcept;
  Peer& add_peer(int member);
  void learn_other_side(int member, const Hello& hello);
  void plan();
  void greet(int member, std::uint64_t echo);
  void hear_hello(int member, const Hello& hello);
  void open_flows(Peer& peer, const Hello& hello);
  void hear_abort(Peer& peer, const Message& note);
  void refuse(std::string reason);
  std::uint64_t staging_for_each(Side side) const noexcept;

  void post(Peer& peer, Message note);
  void hear_from(Peer& peer, Message note);
  Message note_of(Note kind, const Outflow& out, const Shape& shape, Buffer payload) const;
  Shape shape_in(const Message& note) const;
  void wind_up(Peer& peer);
  void check_counts();
  void abandon_outflows() noexcept;
  bool pack(Lock& lock, Peer& peer);
  bool unpack(Lock& lock, Peer& peer);
  bool unpack_window(Lock& lock, Inflow& in, const Transfer& transfer, bool is_new);
  bool discard();

  Charter charter_;
  const Shape planned_;
  const std::shared_ptr<NodeCore> node_;
  Memory memory_;
  std::byte* const staging_;
  std::byte* const scratch_;
  const std::uint64_t number_;
  std::shared_ptr<Courier> courier_;

  std::vector<Peer> peers_;  ///< By member. Fixed once `planned_peers_`.
  bool planned_peers_ = false;
  BySide<std::size_t> flows_{};
  std::vector<Piece> zeros_;
  std::string hint_;  ///< Something heard that may explain a time-out.
  /// Ranks that disagree stay a moment, to tell those of their peers that are on the way.
  std::string refusal_;
  Clock::time_point refusing_until_{};
  bool connected_ = false;
  bool disconnecting_ = false;
  bool closed_ = false;
  Status status_ = Status::ok;
  std::string reason_;

  Ring<Arrival> arrivals_;
  std::uint64_t taken_ = 0;  ///< Also the number of the first arrival.
  std::uint64_t begun_ = 0;  ///< By the sender that is furthest.
  std::size_t turn_ = 0;
  bool busy_ = false;
};

template <class Which>
std::string Session::labels(Which which) const {
  constexpr std::size_t most_named = 8;
  std::string text;
  std::size_t count = 0;
  for (const Peer& peer : peers_) {
    if (which(peer) && ++count <= most_named) text += (count == 1 ? "" : ", ") + label(peer);
  }
  return count > most_named ? text + " and " + std::to_string(count - most_named) + " more" : text;
}

}  // namespace tailrace::detail::reorg
