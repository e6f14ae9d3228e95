#pragma once

// A connected device: its node and ports, and the loop that drives it. For the device's own thread
// alone.

#include "device/cutter.hpp"
#include "device/fellowship.hpp"
#include "device/inputs.hpp"
#include "device/opened_inputs.hpp"
#include "device/opened_outputs.hpp"
#include "device/orders.hpp"
#include "device/outflow.hpp"
#include "device/outputs.hpp"
#include "device/resume_point.hpp"
#include "device/taps.hpp"

namespace tailrace::detail {

class Session {
 public:
  Session(DeviceContext& context, const Connect& order, StandingOrders& orders,
          const std::shared_ptr<Engine>& engine, const CounterPage& page);
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session();

  void start(const Start& order);
  /// Until the device has nothing more to produce, and its inputs have ended.
  void run(Device& device);
  /// Calls the device's last hooks that may send, ends every stream, waits until all has been
  /// delivered, and closes the run.
  void end_streams(Device& device, bool failed);
  /// Hangs up, so that nothing still in hand is acknowledged as it is destroyed.
  void abort() noexcept;

  void send(std::size_t port, Message& message);
  bool wants(std::size_t port, const Header& header) const {
    return port < outputs_.size() ? outputs_.wants(port, header)
                                  : opened_outputs_.wants(port, header);
  }
  /// Returns a port number that follows those of the named ports.
  std::size_t open_output(Sender sender);
  void close_output(std::size_t port);
  OpenedInputs& opened_inputs() noexcept { return opened_inputs_; }
  Outflow& outflow() noexcept { return outflow_; }
  void send_stamped(std::uint32_t source, std::uint64_t stamp, Buffer record);
  bool wait_while_busy();
  Buffer allocate(std::size_t size);
  bool wait_until(Deadline time);
  bool wait_readable(int descriptor, Deadline deadline);
  bool owes_frames() const noexcept { return owed_through_.has_value(); }
  void write_off_owed_frames();
  void as_produced(const std::function<void()>& work);
  void warn(const std::string& text) { orders_.tether().send(Warning{text}); }
  Node& node() noexcept { return handle_; }
  Fellowship& fellowship() noexcept { return fellowship_; }
  bool started() const noexcept { return started_; }
  std::uint64_t resume_frame() const noexcept { return resume_frame_; }
  const RunInfo& run_info() const noexcept { return run_info_; }
  const std::string& topology() const noexcept { return topology_; }
  Counters& counters() const noexcept { return counters_; }

 private:
  /// How far the device has got in the run that it is in.
  struct Run {
    struct Step {
      std::uint64_t errand = 0;
      RunStage stage = RunStage::none;
      std::string refusal;
      Clock::time_point since;
    };

    bool open = false;
    bool gone = false;
    std::optional<std::uint64_t> drained_at{};  ///< Counters::messages_in, at on_run_drain().
    std::optional<Step> step{};                 ///< Not yet answered.
  };

  bool may_produce() const noexcept { return produces_ && (!pause_ || orders_.halted()); }
  bool has_more_runs() const noexcept {
    return context_.plan.numbered_runs && context_.declared.produces && !orders_.draining();
  }
  void handle(Inputs::Arrival& arrival);
  void finish();
  void cover(Message& message, bool at_least_once);
  void note_produced(std::uint64_t frame);
  /// A drain must not stop a restarted source before it has made up for its crash.
  bool draining() const noexcept {
    return (orders_.draining() || orders_.halted()) && !owed_through_;
  }

  // In session_sources.cpp.
  void start_outflow(Device& device);
  void drain_outflow(bool failed);
  void close_outflow();
  bool admit(std::size_t port, Message& message);
  /// One sleep, which an order ends. It keeps the busy signal up to date.
  void sleep_until(Deadline deadline);

  // In session_chores.cpp.
  void do_chores(Device& device);
  void set_paused(bool paused);
  std::string set_option(Device& device, const SetOption& order);
  void wait_for_chores(Deadline deadline);

  // In session_runs.cpp.
  void take_step(Device& device, const RunStep& step);
  std::string try_to_open_run(Device& device, const RunStep& step);
  void forget_last_run();
  void open_run(Device& device, const RunInfo& run);
  void let_run_go();
  void note_ran_out(Device& device);
  void rest(bool spent);
  void drain_run(Device& device);
  void close_run(Device& device);
  void empty_inputs();
  /// Answers the step if it is done, and returns when to try again.
  Deadline answer_step();

  DeviceContext& context_;
  StandingOrders& orders_;
  Counters& counters_;
  std::uint64_t resume_frame_;
  const std::shared_ptr<ResumePoint> resume_point_;
  const std::shared_ptr<NodeCore> node_;
  Node handle_ = ChannelAccess::wrap(node_);
  Fellowship fellowship_;
  Neighbours neighbours_;
  Inputs inputs_;
  Outputs outputs_;
  OpenedInputs opened_inputs_;
  OpenedOutputs opened_outputs_;
  Taps taps_;
  Outflow outflow_{*node_, counters_, [this](const std::string& text) { warn(text); }};
  std::optional<Cutter> cutter_;
  os::EventSet drain_events_;
  /// Those of the message being handled. Whatever is sent meanwhile carries them.
  Receipts receipts_;
  /// The highest frame that an earlier life sent, until this one has got as far.
  std::optional<std::uint64_t> owed_through_;
  std::uint64_t owed_messages_;
  bool has_resumed_ = false;
  /// A restarted device is not free to send until it has found its place again.
  std::optional<LongStall> restarting_;
  std::optional<LongStall> pause_;
  std::optional<LongStall> resting_;
  Run run_;
  RunInfo run_info_;
  const std::string topology_;
  Clock::time_point paused_at_{};
  bool started_ = false;
  bool produces_ = false;  ///< It has more to produce in this run.
  bool producing_ = false;
  bool may_send_ = false;
  bool finished_ = false;
};

}  // namespace tailrace::detail
