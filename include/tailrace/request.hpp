#pragma once

// Channels that carry messages both ways. They take the addresses that Node's do, and likewise lend
// their payloads on one host.
//
//     tailrace::Replier server(node, "local://calibration");
//     while (auto request = server.receive()) {
//       static_cast<void>(request->reply(look_up(request->message)));  // The client may have gone.
//     }
//
//     tailrace::Requester client(node, "local://calibration");
//     tailrace::Result<tailrace::Message> reply = client.request(std::move(question), 100ms);

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>
#include <tailrace/async.hpp>

namespace tailrace::detail {
class RequestEnd;
class ReplyEnd;
struct Correspondent;
}  // namespace tailrace::detail

#pragma GCC visibility push(default)
namespace tailrace {

struct RequesterOptions {
  /// The payload bytes that may be queued towards each server. One larger message still passes.
  std::size_t window = std::size_t{16} << 20U;
  /// The most requests that await a reply from one server. The rest wait for whichever is free.
  std::size_t per_server = pending_limit;
};

/// A caller's word that its request may be served more than once. Its payloads are then read-only.
struct Retry {
  /// How often it may be sent again: when its server dies or refuses it, or as `after` says.
  std::uint32_t times = 0;
  /// With no reply in this time, another server gets it too, and the first reply counts.
  Clock::duration after = Clock::duration::max();
};

struct RequesterStats {
  std::uint64_t requests = 0;
  std::uint64_t replies = 0;
  std::uint64_t retries = 0;
  std::uint64_t late = 0;   ///< Replies that were discarded, since their request had ended.
  std::size_t pending = 0;  ///< Requests that have not ended.
  std::size_t servers = 0;  ///< Connected now.
};

/// A client of every Replier at an address. Any number of threads may use it at once.
class Requester {
 public:
  /// Throws Error as opening any channel does.
  Requester(Node& node, std::string_view address, const RequesterOptions& options = {});
  Requester(Requester&& other) noexcept = default;
  Requester& operator=(Requester&& other) noexcept;
  ~Requester();

  /// Gives the message to the server with the fewest unanswered, and waits for the reply. It fails
  /// with `peer_lost` if that server goes after taking it, and with `refused` if the server says
  /// so. Throws Error if the message has no parts.
  Result<Message> request(Message message, Deadline deadline = Deadline::never(), Retry retry = {});

  /// Waits until that many are connected.
  Result<> wait_for_servers(std::size_t count, Deadline deadline = Deadline::never());

  /// Ends every pending request with Status::closed.
  void close() noexcept;

  RequesterStats stats() const;

 private:
  friend Future<Message> async_request(Requester&, Message, Deadline, Retry);

  std::shared_ptr<detail::RequestEnd> end_;
};

/// As Requester::request(), but it returns at once. It can be cancelled until it has been sent; if
/// its future is dropped, it goes on.
Future<Message> async_request(Requester& requester, Message message,
                              Deadline deadline = Deadline::never(), Retry retry = {});

/// A request that a server has taken. It may be kept, and answered in any order and on any thread.
class Request {
 public:
  Request() noexcept = default;
  Request(Request&& other) noexcept = default;
  Request& operator=(Request&& other) noexcept;
  /// Refuses the request, unless it has been answered.
  ~Request();

  /// Never waits: a reply that finds no credit is sent in the background. It fails with `peer_lost`
  /// if the client has gone. Throws Error if the reply has no parts, or is not the first answer.
  Result<> reply(Message reply);
  /// The client gets Status::refused, with up to 960 bytes of this reason. It does nothing to a
  /// request that has been answered.
  void refuse(std::string_view reason) noexcept;

  /// What the client sent.
  Message message;

 private:
  friend class detail::ReplyEnd;

  std::shared_ptr<detail::ReplyEnd> end_;
  std::shared_ptr<detail::Correspondent> client_;
  std::uint64_t number_ = 0;
};

struct ReplierStats {
  std::uint64_t requests = 0;
  std::uint64_t replies = 0;      ///< Accepted by reply().
  std::uint64_t undelivered = 0;  ///< Of those, known not to have reached their client.
  std::size_t clients = 0;        ///< Connected now.
};

/// A server of every Requester at an address. Any number of threads may use it at once.
class Replier {
 public:
  /// `window` is the payload bytes that may be queued towards each client. Throws Error as opening
  /// any channel does.
  Replier(Node& node, std::string_view address, std::size_t window = std::size_t{16} << 20U);
  Replier(Replier&& other) noexcept = default;
  Replier& operator=(Replier&& other) noexcept;
  /// Does not wait. Requests that it had not taken go to another server.
  ~Replier();

  /// The next request. Clients take turns, and one that is not taking its replies is passed over.
  /// Clients come and go unreported, so there is no end of stream.
  Result<Request> receive(Deadline deadline = Deadline::never());
  Result<Request> try_receive() { return receive(Deadline::immediate()); }

  /// Takes no more requests, waits until those taken have been answered and the answers taken, and
  /// closes. At the deadline it closes all the same.
  Result<> close(Deadline deadline);

  /// For poll() or epoll: readable while receive() would not block. The channel owns it; do not
  /// read from it or close it.
  int descriptor();

  ReplierStats stats() const;

 private:
  friend Future<Request> async_receive(Replier&, Deadline);

  std::shared_ptr<detail::ReplyEnd> end_;
};

/// Dropping the future cancels the receive, and refuses a request that had come already.
[[nodiscard]] Future<Request> async_receive(Replier& replier,
                                            Deadline deadline = Deadline::never());

/// One of the two ends of a pair: what is sent on `out` arrives at the other end's `in`.
struct Pair {
  Sender out;
  Receiver in;
};

/// Both ends make this same call. A third is refused, for as long as there are two.
Pair open_pair(Node& node, std::string_view address, const SenderOptions& options = {});

}  // namespace tailrace
#pragma GCC visibility pop
