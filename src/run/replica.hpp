#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "cluster/counters.hpp"
#include "cluster/line.hpp"
#include "run/plan.hpp"
#include "run/printout.hpp"
#include "run/restart.hpp"
#include "run/worker.hpp"

namespace tailrace::runner {

/// How one life of a replica ended.
struct Death {
  os::Exit exit;
  Stage stage = Stage::waiting;
  bool finished = false;                     ///< It had said so.
  std::optional<detail::Failed> failure;     ///< What it said, or why the supervisor killed it.
  std::optional<detail::MessageId> suspect;  ///< What it was handling as it brought itself down.
};

/// The supervisor's side of one replica, through all its restarts. No call waits for the device.
class Replica {
 public:
  Replica(const DeviceSpec& spec, ReplicaId id, bool can_restart, std::size_t channels);

  const DeviceSpec& spec() const noexcept { return spec_; }
  ReplicaId id() const noexcept { return id_; }
  const std::string& name() const noexcept { return name_; }
  Stage stage() const noexcept { return stage_; }
  bool alive() const noexcept { return worker_.has_value(); }
  bool ended() const noexcept { return stage_ >= Stage::finished; }
  /// When a waiting replica is to be launched, or a configuring one given up on.
  Clock::time_point due() const noexcept;

  /// Starts a life, with its descriptors watched under `tag`. Throws Error if it cannot.
  void launch(detail::Plan plan, const Site& site, const os::EventSet& events, std::uint64_t tag,
              std::shared_ptr<const os::Bell> thread_ended);
  void connect(const detail::Connect& order);
  void start(const detail::Start& order);
  /// Sends an order to this life, if there is one.
  void tell(const detail::Order& order);
  /// Whether the last option that this life was asked to take was that errand's.
  bool was_told(std::uint64_t errand) const noexcept { return life_.option_errand == errand; }
  void note_retired() noexcept { draining_ = true; }
  /// A tap is served by this life and by later ones, until it is removed.
  void add_tap(const detail::TapPlan& tap);
  void remove_tap(std::uint32_t slot);
  /// Sends what is queued, and returns the next answer. Throws Error if it breaks the protocol.
  std::optional<detail::Answer> receive();

  void hang_up() { line_.reset(); }
  void kill(std::optional<detail::Failed> why = std::nullopt);
  std::optional<os::Exit> poll_exit() { return worker_ ? worker_->poll_exit() : std::nullopt; }
  /// Closes the books on a life that has exited. Follow it with schedule_restart() or end().
  Death bury(const os::Exit& exit);
  /// Returns false if the policy allows no restart.
  bool schedule_restart();
  void end(Stage last) noexcept { stage_ = last; }

  const detail::Counters& counters() const noexcept { return page_.counters(); }
  /// Its output ports, once it has been configured.
  const std::vector<std::string>& outputs() const noexcept { return outputs_; }
  /// Null unless this life's output is kept for the root.
  Printout* printout() noexcept { return printout_ ? &*printout_ : nullptr; }
  std::uint32_t restarts() const noexcept { return policy_.restarts(); }
  /// Counting its sockets takes a walk through /proc.
  Tally tally(bool with_sockets) const;

 private:
  struct Life {
    Clock::time_point launched{};
    std::uint64_t progress_at_launch = 0;
    std::optional<detail::Failed> failure{};
    bool finished = false;
    bool killed = false;
    bool owes_usage = false;
    std::uint64_t option_errand = 0;
    std::optional<detail::Pause> pausing{};  ///< The latest such order.
    bool paused = false;
  };

  void step(Stage from, Stage to);
  const char* state() const noexcept;
  Activity activity() const noexcept;

  const DeviceSpec& spec_;
  ReplicaId id_;
  std::string name_;
  bool connected_before_ = false;
  bool produces_ = false;
  detail::CounterPage page_;
  RestartPolicy policy_;
  detail::SetTaps taps_;
  std::vector<std::string> outputs_;
  bool draining_ = false;
  Stage stage_ = Stage::waiting;
  Clock::time_point due_{};
  std::uint64_t lost_in_crashes_ = 0;
  detail::Usage usage_;

  Life life_;
  std::optional<Printout> printout_;
  std::optional<Worker> worker_;
  std::optional<detail::Line> line_;
};

using Replicas = std::deque<Replica>;

}  // namespace tailrace::runner
