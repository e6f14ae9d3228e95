#pragma once

#include <functional>
#include <map>
#include <memory>

#include "device/inputs.hpp"
#include "device/orders.hpp"

namespace tailrace::detail {

/// The receivers that a device has added to its loop while running. No supervisor knows their
/// senders, so they have no say in when the device ends. For the device's own thread alone; a
/// handler may open and close any of them.
class OpenedInputs {
 public:
  OpenedInputs(Inputs& ports, StandingOrders& orders, Counters& counters)
      : ports_(ports), orders_(orders), counters_(counters) {}

  /// Returns its number, which is never used again.
  std::uint64_t open(Receiver receiver, std::function<void(Message)> handler);
  void close(std::uint64_t number) noexcept;
  bool is_open(std::uint64_t number) const { return open_.contains(number); }

  /// Handles one message, if there is one. Returns whether there was.
  bool serve() { return !open_.empty() && serve_next(); }
  /// Handles what is queued now, and perhaps some that comes meanwhile.
  void serve_queued();
  /// Handles what is queued now, and closes them all for good.
  void finish();
  /// Closes them all, and handles nothing more.
  void hang_up() noexcept;

 private:
  struct Entry {
    Receiver receiver;
    std::function<void(Message)> handler;
  };

  bool serve_next();
  /// Gives ok, would_block, or end_of_stream for any kind of end.
  Status take(Entry& entry, Message& message);

  Inputs& ports_;
  StandingOrders& orders_;
  Counters& counters_;
  std::map<std::uint64_t, std::shared_ptr<Entry>> open_;
  std::uint64_t last_number_ = 0;
  std::uint64_t turn_ = 0;
  bool finished_ = false;
};

}  // namespace tailrace::detail
