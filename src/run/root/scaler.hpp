#pragma once

// Changes how many replicas a device has. New ones are started first, and their senders are told
// only once all of them run, so one that cannot start costs the run nothing. Those that leave are
// the newest; each is given the end of its streams, and finishes as at the end of a run.

#include "run/root/shares.hpp"
#include "run/root/start_up.hpp"

namespace tailrace::runner {

class Scaler {
 public:
  /// With why it failed, or "".
  using Then = std::function<void(const std::string& failure)>;

  Scaler(const Topology& topology, Census& census, Herald& herald, const StartUp& start_up);

  Shares& shares(std::uint32_t device) { return shares_.at(device); }

  /// Throws InputError if the device cannot have that many.
  void scale(std::uint32_t device, std::uint32_t replicas, Then then);
  /// Whether the replica is new, and its senders do not know of it yet.
  bool on_trial(ReplicaId id) const {
    return id.replica >= herald_.state().devices[id.device].admitted;
  }
  void note_failure(std::uint32_t device, const std::string& text);

  /// Returns when to call again at the latest.
  Clock::time_point tick();

 private:
  struct Change {
    Then then;
    std::vector<std::uint32_t> newcomers{};  ///< Until they have all started or ended.
    bool announced = false;                  ///< Every host knows of them.
    std::string failure{};
  };

  void check(std::uint32_t device, std::uint32_t replicas, std::size_t now) const;
  std::vector<Rank> choose_hosts(std::uint32_t device, std::size_t count) const;
  void finish(std::uint32_t device, std::vector<std::uint32_t> retired);

  const Topology& topology_;
  Census& census_;
  Herald& herald_;
  const StartUp& start_up_;
  std::deque<Shares> shares_;
  std::map<std::uint32_t, Change> changes_;
};

}  // namespace tailrace::runner
