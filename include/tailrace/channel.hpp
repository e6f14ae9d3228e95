#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <tailrace/compression.hpp>
#include <tailrace/deadline.hpp>
#include <tailrace/error.hpp>
#include <tailrace/filter.hpp>
#include <tailrace/message.hpp>

namespace tailrace::detail {
class SendEnd;
class ReceiveEnd;
struct ChannelAccess;
}  // namespace tailrace::detail

#pragma GCC visibility push(default)
namespace tailrace {

/// What a publisher does when one subscriber's queue is full.
enum class Overflow : std::uint8_t {
  block,        ///< Wait for it.
  drop_newest,  ///< Leave it out of this message, and count the drop.
  drop_oldest,  ///< Take its oldest messages back to make room, and count each.
};

struct SenderOptions {
  /// The payload bytes that may be queued towards each receiver. One larger message still passes.
  std::size_t window = std::size_t{16} << 20U;
  /// For every part that shrinks. While the pool has no room to compress into, parts go as they
  /// are.
  Compression compression{};
};

struct ReceiverOptions {
  /// The stream does not end before this many senders have ended theirs. One that dies does not
  /// count, so the stream then waits for its replacement.
  std::uint32_t senders = 1;
  /// Subscribers only.
  Overflow overflow = Overflow::block;
  /// Subscribers only. A message arrives with the parts that match, or not at all if none does.
  Filter filter{};
  /// False leaves parts with flag::packed as they are, for a receiver that only passes them on.
  bool decompress = true;
  /// The most bytes that one message's packed parts may decode to. 0 means the pool's limit.
  std::size_t decoded_limit = 0;
};

struct SenderStats {
  std::uint64_t messages = 0;     ///< Accepted by send().
  std::uint64_t bytes = 0;        ///< Their payload.
  std::uint64_t stalls = 0;       ///< Calls that found no credit at first.
  std::uint64_t dropped = 0;      ///< Left out by an overflow policy, once for each subscriber.
  std::uint64_t unheard = 0;      ///< Published while there was no subscriber.
  std::uint64_t undelivered = 0;  ///< Queued for a receiver that went, with no other to take them.
  std::uint64_t lost = 0;         ///< Taken by a receiver that died holding their buffers.
  std::uint64_t queued = 0;       ///< Not yet taken.
  std::size_t receivers = 0;      ///< Connected now.
  std::uint64_t filtered = 0;     ///< Left out whole by a filter, once for each subscriber.
  std::uint64_t unwanted = 0;     ///< Left out whole by every receiver's filter.
  std::uint64_t bytes_saved = 0;  ///< Of `bytes`, by the channel's compression.
};

struct ReceiverStats {
  std::uint64_t messages = 0;
  std::uint64_t bytes = 0;
  std::uint64_t dropped = 0;  ///< By its overflow policy, or taken and then given up unseen.
  std::size_t senders = 0;    ///< Connected now, or gone with messages still queued.
  std::uint64_t refused = 0;  ///< Discarded as corrupt, or as too large to decompress.
};

/// The sending end of a channel. Any number of threads may use it at once.
class Sender {
 public:
  Sender(Sender&& other) noexcept = default;
  Sender& operator=(Sender&& other) noexcept;
  /// Ends the stream without waiting; what is queued stays there for the receivers. During stack
  /// unwinding it hangs up instead, so that a failure is not mistaken for the end of the data.
  ~Sender();

  /// Waits for a receiver with credit. The message is moved from only on success.
  /// Throws Error if it has no parts, or if it mixes frame ids on a by-frame channel.
  Result<> send(Message&& message, Deadline deadline = Deadline::never());
  Result<> try_send(Message&& message) { return send(std::move(message), Deadline::immediate()); }

  /// Whether a part with this header, sent now, would pass some receiver's filter. False for a
  /// publisher with no subscriber, and once closed. It says nothing about credit.
  bool wants(const Header& header) const;

  /// Once this succeeds, none of those receivers misses a message.
  Result<> wait_for_receivers(std::size_t count, Deadline deadline = Deadline::never());

  /// Waits until everything sent has been taken, and ends the stream. At the deadline it ends the
  /// stream all the same; the result and stats() say how much had not been taken.
  Result<> close(Deadline deadline);

  /// For poll() or epoll: readable while the message last turned away, or else a small one, would
  /// be accepted. The channel owns it; do not read from it or close it.
  int descriptor();

  SenderStats stats() const;

 private:
  friend struct detail::ChannelAccess;
  explicit Sender(std::shared_ptr<detail::SendEnd> end) noexcept : end_(std::move(end)) {}

  std::shared_ptr<detail::SendEnd> end_;
};

/// The receiving end of a channel. Any number of threads may use it at once.
class Receiver {
 public:
  Receiver(Receiver&& other) noexcept = default;
  Receiver& operator=(Receiver&& other) noexcept;
  ~Receiver();

  /// The next message. Each sender's messages arrive in order, and senders take turns.
  /// Packed parts are decompressed into the node's pool, and it waits for room there. A message
  /// that cannot be is discarded, with `refused` or `too_large`, and the channel stays usable.
  /// So it does after `peer_lost`: a failure need not be the end of the stream.
  Result<Message> receive(Deadline deadline = Deadline::never());
  Result<Message> try_receive() { return receive(Deadline::immediate()); }

  /// Stops receiving. A push sender gives what was still queued to another receiver.
  void close() noexcept;

  /// For poll() or epoll: readable while receive() would not block. The channel owns it; do not
  /// read from it or close it.
  int descriptor();

  ReceiverStats stats() const;

 private:
  friend struct detail::ChannelAccess;
  explicit Receiver(std::shared_ptr<detail::ReceiveEnd> end) noexcept : end_(std::move(end)) {}

  std::shared_ptr<detail::ReceiveEnd> end_;
};

/// Waits on several channels at once, which may belong to different nodes. One thread at a time.
class Poller {
 public:
  Poller();
  Poller(Poller&& other) noexcept;
  Poller& operator=(Poller&& other) noexcept;
  ~Poller();

  /// Each returns the number by which wait() names the channel: 0, then 1, and so on.
  std::size_t add(Receiver& receiver);
  std::size_t add(Sender& sender);
  /// A channel that has ended is always ready, so remove it. The others keep their numbers.
  void remove(std::size_t number);

  /// The number of a channel on which a call would not block. Ready channels take turns.
  Result<std::size_t> wait(Deadline deadline = Deadline::never());

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace tailrace
#pragma GCC visibility pop
