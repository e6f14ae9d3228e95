#pragma once

// Who gets what is sent to one device: which of its replicas, and on by-frame channels how many
// slots each. A new table takes two decrees. Hold stops every sender at the frame that it has
// reached, and Reshare puts the table in force from the highest of those, so that no frame is sent
// by two tables. If some sender does not answer in time, Reshare only lets the others go on.

#include <deque>

#include "run/root/balance.hpp"
#include "run/root/herald.hpp"

namespace tailrace::runner {

class Shares {
 public:
  Shares(const Topology& topology, std::uint32_t device, Herald& herald);

  void blame(std::uint32_t replica);
  /// The senders find others for its frames by themselves. Later tables leave it out.
  void lose(std::uint32_t replica);
  /// One of its senders is lost, and may have got beyond the frame that it last said it had.
  void lose_sender(std::uint64_t reached);
  /// Tells the senders of every replica that the device has had, and to send no more to `retired`.
  /// It goes on trying, and calls `then` once they all know. One at a time.
  void change(std::vector<std::uint32_t> retired, std::function<void()> then);

  /// A new run begins, under the newest table alone.
  void begin_afresh() {
    froms_ = {0};
    reached_by_lost_ = 0;
  }

  /// Returns when to call again at the latest.
  Clock::time_point tick(Clock::time_point now);

 private:
  void begin();
  void give_up();
  void commit(const Done& reached, bool with_change);
  std::uint32_t admitted() const { return herald_.state().devices[device_].admitted; }

  const std::uint32_t device_;
  Herald& herald_;
  bool by_frame_ = false;
  Balance balance_;
  bool unbalanced_ = false;
  std::vector<std::uint32_t> retired_;
  std::function<void()> changed_;  ///< Set while there is a change to make.
  bool holding_ = false;
  Clock::time_point not_before_{};
  Clock::time_point unsafe_until_{};
  std::uint64_t reached_by_lost_ = 0;
  std::deque<std::uint64_t> froms_{0};  ///< Of the tables that the senders have.
};

}  // namespace tailrace::runner
