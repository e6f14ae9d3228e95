#include "channel/zmq/pump.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "channel/node_core.hpp"

namespace tailrace::detail::zmq {
namespace {

/// A frame up to this is read and refused by itself. One that is larger costs its connection.
std::size_t frame_limit(std::size_t memory) {
  return 2 * std::clamp(memory, std::size_t{32} << 20U, std::size_t{1} << 60U);
}

}  // namespace

Pump::Pump(std::shared_ptr<NodeCore> node, std::shared_ptr<Hatch> hatch, const Address& address,
           Role role, Listener listener)
    : node_(std::move(node)),
      hatch_(std::move(hatch)),
      address_(address),
      role_(role),
      listener_(std::move(listener)),
      socket_(address, role, frame_limit(node_->memory())),
      peers_(socket_, address),
      envelopes_(role, address) {
  events_.watch(socket_.descriptor());
  events_.watch(socket_.event_descriptor());
  events_.watch(hatch_->bell().descriptor());
}

Pump::~Pump() { take_back_pending(); }

void Pump::run() noexcept {
  try {
    while (turn()) {
    }
    // The second wait begins after a whole round, in which libzmq has written what it still held.
    for (int round = 0; round < 2 && role_ != Role::receiver && peers_.count() != 0; ++round) {
      socket_.wait_for_worker();
    }
  } catch (const std::exception& error) {
    complain(Status::refused,
             fmt::format("the socket on {} has failed: {}", address_.label(), error.what()));
    for (const auto& seat : seats_) seat->vacate(seat == seats_.front() ? hatch_->flying() : 0);
  }
}

bool Pump::turn() {
  wishes_ = hatch_->begin_turn();
  hear_peers();
  const bool lapsed = peers_.take_lapse();
  std::uint64_t undelivered = 0;
  if (lapsed) {
    take_back_pending();
    // The oldest may have been written, and even read, a moment before.
    undelivered = std::max<std::size_t>(hatch_->flying(), 1) - 1;
  }
  socket_.events();  // It takes on the peers that have just been heard of.

  // First, since a server that has gone may have left replies.
  bool busy = receive_some();
  // A sender cannot tell whose replies it still waits for, and can do without them.
  if (lapsed || (role_ == Role::sender && peers_.take_loss())) envelopes_.forget_requests();
  seat_peers(lapsed, undelivered);
  busy = send_some() || busy;
  settle();
  if (wishes_.stopping) {
    const bool nobody = peers_.count() == 0;
    if (nobody || hatch_->all_delivered() || Deadline(wishes_.give_up_at).passed()) return false;
  }
  set_last_call();
  if (busy) return true;

  if (frames_.empty()) {
    for (const std::string& reason : peers_.call_again()) complain(Status::refused, reason);
  }
  end_stream();
  sleep();
  return true;
}

void Pump::hear_peers() {
  for (const std::string& reason : peers_.hear()) {
    complain(Status::refused, reason);
    if (role_ == Role::pair && wishes_.receiver && !listener_) for_sender_ = reason;
  }
  if (wishes_.sender && !for_sender_.empty()) {
    wishes_.sender->complain(Status::refused, std::exchange(for_sender_, ""));
  }
}

void Pump::sleep() {
  const int wanted =
      (reads() && frames_.empty() ? ZMQ_POLLIN : 0) | (pending_ != nullptr ? ZMQ_POLLOUT : 0);
  if ((socket_.events() & wanted) != 0 || !hatch_->doze()) return;
  const Clock::time_point otherwise =
      frames_.empty() ? std::min(peers_.next_call(), ending_.next) : retry_at_;
  events_.wait(std::min({wishes_.give_up_at, settling_.next, otherwise}));
}

std::shared_ptr<Seat> Pump::new_seat(bool carries) {
  auto seat =
      std::make_shared<Seat>(carries ? hatch_ : nullptr, fmt::format("ZeroMQ#{}", ++seats_made_));
  seat->link_sender(*wishes_.sender, address_.drops ? Overflow::drop_newest : Overflow::block);
  if (role_ == Role::client) seat->link_receiver(*wishes_.receiver);
  return seat;
}

/// Receivers and servers have one seat for good, which the border gives them.
void Pump::seat_peers(bool lapsed, std::uint64_t undelivered) {
  if (role_ == Role::receiver || role_ == Role::server) return;
  const std::size_t peers = peers_.count();
  for (; seats_.size() > (lapsed ? 0 : peers); seats_.pop_back()) {
    seats_.back()->vacate(seats_.size() == 1 ? undelivered : 0);
  }
  if (!wishes_.sender || (role_ == Role::client && !wishes_.receiver)) return;
  // The last carrier must first have given back what it had.
  if (seats_.empty() && hatch_->has_carrier(role_ == Role::client)) return;
  while (seats_.size() < peers) seats_.push_back(new_seat(seats_.empty()));
  hatch_->set_shared(peers > 1 && address_.kind != Kind::pub && address_.kind != Kind::router);
}

void Pump::complain(Status status, const std::string& reason) const {
  if (listener_) return listener_(reason);
  const Hatch::Half& end = wishes_.receiver ? wishes_.receiver : wishes_.sender;
  if (end) end->complain(status, reason);
}

bool Pump::Vigil::passed(const std::function<bool()>& quiet) {
  constexpr Clock::duration shortest = std::chrono::milliseconds(1);
  constexpr Clock::duration longest = std::chrono::milliseconds(200);
  const Clock::time_point now = Clock::now();
  if (next != Clock::time_point::max() && now < next) return false;
  const bool is_quiet = quiet();
  if (std::exchange(was_quiet, is_quiet) && is_quiet) {
    *this = {};
    return true;
  }
  interval = std::clamp(interval + interval / 2, shortest, longest);
  next = now + (is_quiet ? shortest : interval);
  return false;
}

}  // namespace tailrace::detail::zmq
