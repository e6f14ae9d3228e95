#pragma once

// A process's UCX worker, which all its rails share: UCX 1.13 aborts when a descriptor's number
// passes from one worker to another with an event pending, and a worker is costly on an adapter.
//
// One mutex guards it and all that is made on it, and is a leaf. Any call may drive it. A thread of
// its own does so while nobody is polling, and each rail or listener learns of news by its bell.

#include <deque>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "link/ucx/library.hpp"
#include "os/events.hpp"

namespace tailrace::detail::ucx {

/// What the fabric tells a rail of, with its mutex held.
class Terminal {
 public:
  /// Returns what UCX's handler of active messages is to.
  virtual ucs_status_t receive(std::uint64_t sequence, void* data, std::size_t size,
                               bool at_sender) = 0;
  /// Something may have finished.
  virtual void look() = 0;

 protected:
  ~Terminal() = default;
};

/// A listener of UCX's. It is never destroyed, since UCX 1.13 would go on using it for a caller
/// that is part of the way in. While nobody wants it, it turns callers away.
struct Port {
  std::string asked_for;
  ucp_listener_h listener = nullptr;
  const os::Bell* bell = nullptr;  ///< Its user's, if it has one.
  std::deque<ucp_conn_request_h> requests{};
};

class Fabric {
 public:
  /// The number of the one kind of active message.
  static constexpr unsigned message_id = 0;

  /// UCX listens on every interface that it may use, so the fabric for `loopback` is given only
  /// that one. It lasts as long as the process. Throws Error if UCX cannot start.
  static Fabric& get(bool loopback);
  explicit Fabric(bool loopback);
  Fabric(const Fabric&) = delete;
  Fabric& operator=(const Fabric&) = delete;

  /// Once this returns, the fabric's own thread calls UCX no more.
  void stop_driving();

  std::mutex mutex;

  // With the mutex held.

  ucp_worker_h worker() const noexcept { return worker_.get(); }
  /// Does what can be done now, up to a bound.
  void progress();
  /// The caller is about to sleep, and `was_polling` if it had kept calling until now. Returns
  /// false if there is work to do first.
  bool arm(bool was_polling);

  std::map<ucp_ep_h, Terminal*> terminals;
  std::list<Port> ports;

 private:
  void drive();

  std::shared_ptr<ucp_context> context_;
  std::shared_ptr<ucp_worker> worker_;
  int descriptor_ = -1;
  const os::Bell bell_;
  const os::EventSet news_, naps_;
  unsigned polls_ = 0;
  bool napping_ = false;
  bool stopped_ = false;
};

}  // namespace tailrace::detail::ucx
