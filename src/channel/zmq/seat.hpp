#pragma once

// A socket as the link contract has it. libzmq chooses the peer, so one link each way carries every
// message. The links of further seats carry none, and are there so that the peers can be counted.

#include <atomic>

#include "channel/zmq/hatch.hpp"

namespace tailrace::detail::zmq {

/// What a peer's links have in common. Thread-safe.
class Seat : public std::enable_shared_from_this<Seat> {
 public:
  /// Without a hatch it carries nothing.
  Seat(std::shared_ptr<Hatch> hatch, std::string name)
      : hatch_(std::move(hatch)), name_(std::move(name)) {}

  /// Each gives the end a link. Call them with no lock held.
  void link_sender(const EndInfo& end, Overflow overflow);
  void link_receiver(const EndInfo& end);
  /// Hangs up both. The sender counts `undelivered` messages as that.
  void vacate(std::uint64_t undelivered);

 private:
  class Out;
  class In;

  void notify(const std::shared_ptr<Task>& task);

  const std::shared_ptr<Hatch> hatch_;
  const std::string name_;
  std::atomic<std::uint64_t> undelivered_{0};
  std::atomic<bool> vacant_{false};
  std::mutex mutex_;
  std::vector<std::weak_ptr<Task>> tasks_;
};

}  // namespace tailrace::detail::zmq
