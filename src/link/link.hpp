#pragma once

// The link contract. Channels are written against this alone, and tests/link holds every kind of
// link to it.
//
// A link carries whole messages one way, in order, within a window of credit. No call blocks. Its
// owner makes one call at a time, from any thread, and calls service() whenever the task that it
// attached runs. A link rings its owner's bell when what the owner armed for may have happened.
// Destroying a link hangs it up, which is all that a crash does too.

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <tailrace/channel.hpp>
#include <vector>

#include "progress/engine.hpp"

namespace tailrace::detail {

/// What a message takes of a link.
struct Demand {
  std::size_t bytes = 0;
  std::size_t slots = 0;  ///< One for each part, and one more for each header with user bytes.
  std::size_t loans = 0;  ///< Parts that are too large to travel inline.

  static Demand of(const Message& message) noexcept {
    Demand demand;
    for (const Part& part : message) demand.add(part);
    return demand;
  }
  void add(const Part& part) noexcept {
    bytes += part.payload.size();
    slots += part.header.user.empty() ? 1 : 2;
    loans += part.payload.size() > inline_limit ? 1 : 0;
  }
};

/// Whether back-pressure is keeping a sender from sending, on this link or any other.
struct Stall {
  /// As a frame: the sender has nothing more to send, unless a crash makes it repeat something.
  static constexpr std::uint64_t no_more = ~std::uint64_t{0} - 1;

  std::uint32_t epoch = 0;  ///< Goes up at each start and end, so it is odd during a stall.
  std::uint64_t frame = 0;  ///< The frame that the sender had reached at the latest start.
  bool on_memory = false;

  bool active() const noexcept { return epoch % 2 == 1; }
  bool spent() const noexcept { return active() && frame == no_more; }
};

/// What is on a link and has not been taken, and how much may be.
struct Credit {
  std::size_t bytes = 0;
  std::size_t window = 0;
  std::size_t slots = 0;
  std::size_t slot_limit = 0;
};

enum class Offer : std::uint8_t {
  ready,
  full,
  needs_copy,  ///< The receiver cannot reach some payload; the node's shared pool it can.
  too_large,   ///< The receiver would have to hold it in its own pool, which is too small.
};

/// The receiver's side of the handshake.
struct ReceiverTerms {
  std::string name;
  std::uint32_t index = 0;
  Overflow overflow = Overflow::block;
  Filter filter{};         ///< The link checks it with filter_fault(); the channel applies it.
  std::size_t window = 0;  ///< The one in force, whichever end chose it.
};

/// What is left when a receiver has gone.
struct Remains {
  std::vector<Message> untaken;  ///< In order. The receiver never saw them.
  std::uint64_t damaged = 0;     ///< Untaken too, but a faulty receiver made them unreadable.
  std::uint64_t died_holding = 0;
};

class OutLink {
 public:
  /// The most messages that may await an acknowledgement.
  static constexpr std::size_t unacknowledged_limit = 65536;

  virtual ~OutLink() = default;

  virtual void attach(std::shared_ptr<Task> task) = 0;
  /// Returns false once the receiver has gone for certain.
  virtual bool service() = 0;
  /// Null until the receiver has accepted the link. Nothing is offered before then.
  virtual const ReceiverTerms* terms() const noexcept = 0;
  /// Why the link was refused or broken off; empty for a plain hang-up.
  virtual std::string fault() const = 0;

  /// Whether the receiver, or the network on the way, has missed its heartbeats.
  virtual bool silent() { return false; }

  virtual bool has_room(const Demand& demand) = 0;
  /// Does whatever could fail. After `ready`, put() takes that message.
  /// `demand` may be for only some of the parts, and put() is then given just those.
  virtual Offer offer(const Message& message, const Demand& demand) = 0;
  /// Leaves the message empty.
  virtual void put(Message& message, const Demand& demand) = 0;
  /// offer() and put() in one, for a message of one part. Returns whether the message went.
  virtual bool try_put(Message& message) = 0;
  /// Only if the terms say drop_oldest. Takes back the oldest messages that the receiver has not
  /// taken, until `demand` has credit, notes each as a drop, and returns how many. Whatever still
  /// finds no room waits in the channel, which keeps a window's worth of the newest.
  virtual std::uint64_t drop_oldest(const Demand& /*demand*/) { return 0; }
  /// Not 0 if the receiver is on another host, and a message like this is worth sending there just
  /// once. It is then the same for all links to that host.
  virtual std::uint64_t far_host(const Demand& /*demand*/) const noexcept { return 0; }
  /// The next put() here, and after it the next on `carrier`, are of the same read-only payloads.
  /// Both links have the same far_host().
  virtual void ride_with(OutLink& /*carrier*/) {}
  /// Ends the stream after what has been put. Needs no credit.
  virtual void end() = 0;
  /// Just before an idle link is destroyed: the sender lives, and may call again.
  virtual void say_goodbye() = 0;

  /// Asks for a ring when the receiver takes a message or, if `patient`, half of those queued.
  virtual void arm(bool patient) = 0;
  /// Messages that have been put and not taken.
  virtual std::uint64_t queued() = 0;
  virtual Credit credit() = 0;

  /// Appends the numbers, counted from 0 and modulo 2^24, of newly acknowledged messages.
  virtual void take_acknowledgements(std::vector<std::uint32_t>& numbers) = 0;
  virtual void arm_for_acknowledgement() = 0;

  virtual void note_drop() = 0;
  /// With `wake`, rings a sleeping receiver that has asked to follow stalls.
  virtual void note_stall(const Stall& stall, bool wake) = 0;

  /// Once, after service() has returned false.
  virtual Remains recover() = 0;
};

enum class Take : std::uint8_t {
  message,
  nothing,
  exhausted,  ///< A message waits, but this process lacks the descriptors or memory for it.
  broken,     ///< The sender broke the protocol. Nothing more can be taken.
};

class InLink {
 public:
  virtual ~InLink() = default;

  virtual void attach(std::shared_ptr<Task> task) = 0;
  /// Returns false once the sender has gone. What it had put can still be taken.
  virtual bool service() = 0;
  virtual const std::string& sender() const noexcept = 0;
  /// Explains `exhausted` and `broken`.
  virtual std::string fault() const = 0;

  /// Fills an empty message. On an at-least-once link it carries a Receipt.
  virtual Take take(Message& message) = 0;
  virtual bool has_message() noexcept = 0;
  /// After has_message(): the room that its packed parts ask for (see room_to_unpack()), or 0 if
  /// the link cannot tell. Only a hint, which keeps a descriptor from promising too much.
  virtual std::size_t room_wanted() noexcept { return 0; }
  /// Whether the sender has ended the stream. Ask this first, and has_message() second.
  virtual bool ended() const noexcept = 0;
  /// After service() has returned false: whether the sender closed the link for being idle.
  virtual bool said_goodbye() const noexcept = 0;
  /// Asks for a ring at the next message, or at the end of the stream.
  virtual void arm() noexcept = 0;

  virtual std::uint64_t dropped() const noexcept = 0;
  virtual Stall stall() const noexcept = 0;
};

}  // namespace tailrace::detail
