#pragma once

// Gives `tailrace tap` samples of what a device sends, in a way that the run cannot feel. A sample
// is a copy in the pool of a second node, which exists only while there is a tap. Each tap has a
// channel of its own there, and a sample for which it has no room at once is dropped and counted.
//
// set() is called by one thread at a time, usually the engine's. The rest is for the device's
// thread, which works from its own list of the taps and holds their channels only during a call.

#include <atomic>
#include <memory>
#include <mutex>
#include <vector>

#include "channel/send_end.hpp"
#include "channel/stalls.hpp"
#include "cluster/counters.hpp"
#include "cluster/protocol.hpp"
#include "message/sieve.hpp"

namespace tailrace::detail {

class Taps {
 public:
  /// `device` is for the device's own node, whose engine the second one shares.
  /// `stalls` are that node's too.
  Taps(NodeOptions device, std::vector<std::string> ports, std::shared_ptr<Engine> engine,
       Stalls& stalls, Counters& counters);
  Taps(const Taps&) = delete;
  Taps& operator=(const Taps&) = delete;
  ~Taps();

  /// Keeps, opens and closes taps until they are these. Returns why one could not be opened, or "".
  std::string set(const std::vector<TapPlan>& wanted);

  /// Leaves the message as it is, and never waits.
  void sample(std::size_t port, const Message& message) {
    // Relaxed: the mutex orders the list.
    const std::uint64_t version = version_.load(std::memory_order_relaxed);
    if (version != 0) sample_for_all(version, port, message);
  }

 private:
  struct Tap {
    TapPlan plan;
    Sieve sieve;
    std::size_t port = 0;
    std::uint64_t sent = 0;  ///< The device's thread's.
  };
  struct Listed {
    std::shared_ptr<Tap> tap;
    std::weak_ptr<SendEnd> end;
  };
  struct Owned {
    std::shared_ptr<Tap> tap;
    std::shared_ptr<SendEnd> end;
  };

  void publish();
  void sample_for_all(std::uint64_t version, std::size_t port, const Message& message);
  bool offer(const Listed& listed, const Message& message);
  bool copy_parts(const Tap& tap, NodeCore& node, const Message& message, Message& sample);

  const NodeOptions options_;
  const std::vector<std::string> ports_;
  const std::shared_ptr<Engine> engine_;
  Stalls& stalls_;
  Counters& counters_;

  // set()'s own.
  std::shared_ptr<NodeCore> node_;
  std::vector<Owned> owned_;
  std::uint64_t changes_ = 0;

  std::mutex mutex_;
  std::vector<Listed> published_;
  std::atomic<std::uint64_t> version_{0};  ///< Of `published_`, or 0 while that is empty.

  // The device's thread's own.
  std::vector<Listed> known_;
  std::uint64_t known_version_ = 0;
  Clock::time_point paid_at_{};  ///< When the time spent on samples will have been earned.
};

}  // namespace tailrace::detail
