#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "cluster/counters.hpp"
#include "device/declaration.hpp"
#include "device/frame_input.hpp"
#include "device/neighbours.hpp"
#include "device/ordered_input.hpp"
#include "device/orders.hpp"

namespace tailrace::detail {

/// A device's input ports, taken in turns. For the device's own thread alone.
class Inputs {
 public:
  struct Arrival {
    Message message;
    const Declaration::Input* port = nullptr;
  };
  enum class Look : std::uint8_t { arrived, busy, nothing, ended };

  Inputs(const std::shared_ptr<NodeCore>& node, Neighbours& neighbours,
         const StandingOrders& orders, const Plan& plan, const Declaration& declared,
         const CounterPage& page);

  /// Puts the frame builder or the ordered merge, if there is one, on its port.
  void start(const Start& order);
  /// Replaces it by a new one, for a new run.
  void begin_afresh();
  /// A resting device tells of its own stall, and serves only its ports.
  void set_resting(bool resting) noexcept { resting_ = resting; }
  bool resting() const noexcept { return resting_; }

  /// Has wait() give `busy` while an end that is no port is ready.
  void wake_for(const std::shared_ptr<ReceiveEnd>& end);
  void forget(const std::shared_ptr<ReceiveEnd>& end) noexcept;

  /// Throws Error if a sender is refused or the system runs out.
  Look look(Arrival& arrival, bool arm);
  /// As look(), but what is held for the sake of other senders goes on once the ports are empty.
  Look look_to_empty(Arrival& arrival);
  /// Whether something cannot be given until there is room in the pool.
  bool lacks_room() const;
  /// The last arrival is no longer this device's to lose.
  void done();
  /// Waits for anything but `nothing`. A chore among the orders is `busy`, and so is the deadline.
  Look wait(Arrival& arrival, Deadline deadline);

  /// The lowest frame that may still be held up on its way here. For the node's Stalls, which may
  /// call it on any thread.
  std::uint64_t lowest_held_up();
  bool empty() const noexcept { return ports_.empty(); }
  void close() noexcept;

 private:
  struct Port {
    const Declaration::Input* declared = nullptr;
    std::shared_ptr<ReceiveEnd> end;
    std::unique_ptr<FrameInput> frames;
    std::unique_ptr<OrderedInput> ordered;
    bool repeated = true;  ///< Its senders would send everything again after a crash.
    bool ended = false;
    FrameStats counted_frames;
    std::uint64_t counted_drops = 0;
    bool told_overfull = false;
  };

  Result<> take(Port& port, Message& message, bool arm);
  void count_frames(Port& port);
  void count_absences(const Message& frame);
  std::uint64_t held() const noexcept;
  Clock::time_point next_check() const noexcept;
  enum class Upstream : std::uint8_t { free, stalled, spent };
  Upstream look_upstream();
  void sleep(Clock::time_point until);

  NodeCore& node_;
  const StandingOrders& orders_;
  const Plan& plan_;
  const Declaration& declared_;
  Counters& counters_;
  Absences& absences_;
  std::vector<Port> ports_;
  std::vector<std::shared_ptr<ReceiveEnd>> others_;
  std::size_t turn_ = 0;
  Spinner spinner_;
  os::EventSet events_;
  std::vector<FeedState> feeds_;
  std::vector<FeedState> held_up_feeds_;  ///< Under the lock of the node's Stalls.
  std::uint64_t epochs_seen_ = 0;
  Start start_;
  bool resting_ = false;
  bool emptying_ = false;
  bool thinned_ = false;  ///< A filter upstream may keep some frames from ever coming.
};

}  // namespace tailrace::detail
