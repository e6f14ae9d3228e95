#pragma once

// A node's way to ZeroMQ peers. It does nothing until an address needs it. Thread-safe.

#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "link/rendezvous.hpp"

namespace tailrace::detail {
class NodeCore;
}  // namespace tailrace::detail

namespace tailrace::detail::zmq {

class Hatch;

class Border {
 public:
  explicit Border(Clock::duration linger) : linger_(linger) {}

  /// As detail::meet(). The two halves of a pair or a request channel share one socket.
  std::shared_ptr<Rendezvous> meet(const std::shared_ptr<NodeCore>& node, const EndInfo& end);

  /// ZeroMQ has no end of stream. This gives every receiver one, after what has already come.
  void end_streams();
  /// For sockets that are opened from now on: what a call would report of a peer, this hears.
  void divert_complaints(std::function<void(const std::string&)> listener);

  /// Once every end has closed. Waits for `linger` at most.
  void close() noexcept;

 private:
  struct Crossing {
    std::shared_ptr<Hatch> hatch;
    std::string endpoints;
    std::string awaited;  ///< What its second half will be known by.
  };

  std::shared_ptr<Hatch> take_first_half(const std::string& key);
  void wait_for(const std::vector<Crossing>& crossings) const;

  const Clock::duration linger_;
  std::mutex mutex_;
  std::vector<Crossing> crossings_;
  std::function<void(const std::string&)> listener_;
};

}  // namespace tailrace::detail::zmq
