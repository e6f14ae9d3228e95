#pragma once

// The thread that owns a socket, and moves messages between it and a hatch. No other thread touches
// the socket, so none can use up a wake-up of its edge-triggered descriptor, and neither a
// channel's lock nor the engine waits on libzmq or on a copy. It calls into the ends with no lock
// held.

#include <functional>

#include "channel/zmq/envelopes.hpp"
#include "channel/zmq/peers.hpp"
#include "channel/zmq/seat.hpp"
#include "link/local/ledger.hpp"
#include "message/sieve.hpp"

namespace tailrace::detail {
class NodeCore;
}  // namespace tailrace::detail

namespace tailrace::detail::zmq {

class Pump {
 public:
  using Listener = std::function<void(const std::string&)>;

  /// Opens the socket, or throws Error. A listener, if any, gets the complaints in the ends' place.
  Pump(std::shared_ptr<NodeCore> node, std::shared_ptr<Hatch> hatch, const Address& address,
       Role role, Listener listener);
  ~Pump();

  /// Until the ends have left, and nothing more can be delivered.
  void run() noexcept;

 private:
  struct Parcel;

  /// Asks a question again and again, at growing intervals, until it has had two yeses in a row:
  /// between the kernel and our queues, libzmq's thread holds some bytes that neither shows.
  struct Vigil {
    bool passed(const std::function<bool()>& quiet);

    Clock::time_point next = Clock::time_point::max();
    Clock::duration interval{};
    bool was_quiet = false;
  };

  /// What was under way when the stream was told to end.
  struct Backlog {
    Clock::time_point since;
    Clock::time_point give_up_at;
    std::size_t taken_before;
    std::size_t bytes;  ///< In this host's kernel.
  };

  bool turn();
  void hear_peers();
  void sleep();
  void seat_peers(bool lapsed, std::uint64_t undelivered);
  std::shared_ptr<Seat> new_seat(bool carries);
  void complain(Status status, const std::string& reason) const;

  // In pump_out.cpp.
  bool send_some();
  Socket::Sent send(Parcel& parcel);
  void send_own(Prefix frames);
  void take_back_pending();
  void settle();

  // In pump_in.cpp.
  bool reads() const noexcept;
  bool receive_some();
  bool place();
  void refuse(std::size_t bytes);
  bool find_room(std::size_t size, Buffer& room);
  Message copy_body(Buffer room);
  bool has_caught_up() const;
  void set_last_call();
  void end_stream();

  const std::shared_ptr<NodeCore> node_;
  const std::shared_ptr<Hatch> hatch_;
  const Address address_;
  const Role role_;
  const Listener listener_;
  const Socket socket_;
  const os::EventSet events_;
  Peers peers_;
  Envelopes envelopes_;
  Hatch::Wishes wishes_;
  std::vector<std::shared_ptr<Seat>> seats_;
  std::uint64_t seats_made_ = 0;
  std::string for_sender_;  ///< A complaint for a pair's sending half, which joins last.

  Parcel* pending_ = nullptr;  ///< It flies, but libzmq had no room for it.
  Vigil settling_;

  std::vector<Frame> frames_;  ///< A message that waits for room.
  Envelopes::Unwrapping found_;
  std::optional<Sieve> sieve_;
  std::uint64_t received_ = 0;
  std::optional<Ledger::Waiting> waiting_for_memory_;
  Clock::time_point retry_at_ = Clock::time_point::max();
  Vigil ending_;
  std::size_t bytes_taken_ = 0;  ///< As they were on the wire.
  std::optional<Backlog> backlog_;
  std::optional<std::size_t> last_messages_;  ///< How many more are taken, after the last call.
  bool ended_ = false;
};

}  // namespace tailrace::detail::zmq
