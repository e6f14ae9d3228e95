#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "cluster/counters.hpp"
#include "cluster/line.hpp"
#include "run/restart.hpp"
#include "run/worker.hpp"

namespace tailrace::runner {

/// In the order of a life. A restart goes back to `waiting`.
enum class Stage : std::uint8_t {
  waiting,
  configuring,
  configured,
  connecting,
  connected,
  starting,
  running,
  finished,
  failed,
  stopped,  ///< Ended by the supervisor, through no fault of its own.
};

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
  Replica(const DeviceSpec& spec, std::size_t device, detail::Plan plan);

  const DeviceSpec& spec() const noexcept { return spec_; }
  std::size_t device() const noexcept { return device_; }
  const std::string& name() const noexcept { return plan_.name; }
  Stage stage() const noexcept { return stage_; }
  bool alive() const noexcept { return worker_.has_value(); }
  bool ended() const noexcept { return stage_ >= Stage::finished; }
  /// As `tailrace status` and the report spell it.
  const char* state() const noexcept;
  std::optional<int> process_id() const;
  /// When a waiting replica is to be launched, or a configuring one given up on.
  Clock::time_point due() const noexcept;

  /// Starts a life, with its line watched under `tag`. Throws Error if it cannot.
  void launch(const os::EventSet& events, std::uint64_t tag,
              std::shared_ptr<const os::Bell> thread_ended);
  void connect();
  void start(const detail::Start& order);
  /// Sends an order to this life, and to every later one.
  void tell(const detail::Order& order);
  /// A tap is served by this life and by later ones, until it is removed.
  void add_tap(const detail::TapPlan& tap);
  void remove_tap(std::uint32_t slot);
  /// Asks for fresh usage(), unless the last question is still unanswered.
  void ask_usage();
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
  const detail::Usage& usage() const noexcept { return usage_; }
  bool owes_usage() const noexcept { return life_.owes_usage; }
  std::uint32_t restarts() const noexcept { return policy_.restarts(); }
  /// What it could not deliver, and what it held at its crashes.
  std::uint64_t lost() const noexcept { return counters().lost.get() + lost_in_crashes_; }
  /// Time spent running and not waiting, in the lives that have stopped running.
  std::chrono::nanoseconds busy() const noexcept;
  /// A number that changes whenever the replica gets anything done.
  std::uint64_t progress() const noexcept;

 private:
  struct Life {
    Clock::time_point launched{};
    std::uint64_t progress_at_launch = 0;
    std::optional<Clock::time_point> running_since{};
    std::optional<detail::Failed> failure{};
    bool finished = false;
    bool killed = false;
    bool owes_usage = false;
  };

  void step(Stage from, Stage to);
  void stop_clock();

  const DeviceSpec& spec_;
  std::size_t device_;
  detail::Plan plan_;
  detail::CounterPage page_;
  RestartPolicy policy_;
  std::vector<detail::Order> standing_orders_;
  detail::SetTaps taps_;
  std::vector<std::string> outputs_;
  bool draining_ = false;
  Stage stage_ = Stage::waiting;
  Clock::time_point due_{};
  Clock::duration running_time_{};
  std::uint64_t lost_in_crashes_ = 0;
  detail::Usage usage_;

  Life life_;
  std::optional<Worker> worker_;
  std::optional<detail::Line> line_;
};

using Replicas = std::deque<Replica>;

}  // namespace tailrace::runner
