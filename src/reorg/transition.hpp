#pragma once

// A connect or a disconnect, of one reorg or of all of a node's. It begins on the caller's thread,
// and the engine sees it through, so a blocking call is a wait for the same promise.

#include <optional>
#include <tailrace/future.hpp>

#include "reorg/hub.hpp"

namespace tailrace::detail::reorg {

class Transition final : public PromiseOf<void> {
 public:
  enum class Way : std::uint8_t { connect, disconnect };

  /// With no `only`, it is for all of the hub's. Throws Error if the reorgs are in no state for it.
  static Future<> begin(const std::shared_ptr<Hub>& hub, const std::shared_ptr<Core>& only, Way way,
                        Deadline deadline);
  /// The same, and waits. Throws Error in a callback.
  static Result<> run(const std::shared_ptr<Hub>& hub, const std::shared_ptr<Core>& only, Way way,
                      Deadline deadline);
  Transition(std::shared_ptr<Hub> hub, Way way, Deadline deadline);

  /// Locked. Returns whether it is over, and otherwise lowers `due` to when to ask again.
  bool decide(Clock::time_point& due);
  /// Unlocked, once it is over.
  void conclude();

 private:
  struct Party {
    std::shared_ptr<Core> core;
    bool over = false;
  };

  void choose(const std::shared_ptr<Core>& only);
  void open_all(bool together);
  std::shared_ptr<Cancellable> withdraw(Status why) noexcept override;

  const std::shared_ptr<Hub> hub_;
  const Way way_;
  const Deadline deadline_;
  std::vector<Party> parties_;
  Result<> first_failure_;
  bool withdrawn_ = false;
};

}  // namespace tailrace::detail::reorg
