#pragma once

#include <map>
#include <vector>

#include "channel/send_end.hpp"
#include "device/orders.hpp"

namespace tailrace::detail {

/// The senders that a device has put on its books while running. No supervisor knows their
/// receivers, so one that is absent is waited for only until the run drains or the device ends.
/// For the device's own thread alone.
class OpenedOutputs {
 public:
  /// Numbers start at `first`, and are never used again.
  OpenedOutputs(std::size_t first, StandingOrders& orders, Counters& counters)
      : orders_(orders), counters_(counters), next_number_(first) {}

  std::size_t open(Sender sender);
  /// Throws Error if it has been closed.
  void send(std::size_t number, Message& message);
  bool wants(std::size_t number, const Header& header) const;
  /// Does not wait: the channel is kept until what is queued has been taken.
  void close(std::size_t number);

  void begin_ending();
  /// After begin_ending(), waits for the receivers that are there.
  void finish();
  void hang_up() noexcept;

 private:
  struct Entry {
    Sender sender;
    SendEnd* end = nullptr;
    SenderStats counted;
  };

  void count(Entry& entry);
  void let_go_of_delivered();

  StandingOrders& orders_;
  Counters& counters_;
  std::map<std::size_t, Entry> open_;
  std::vector<Entry> closing_;
  std::size_t next_number_;
};

}  // namespace tailrace::detail
