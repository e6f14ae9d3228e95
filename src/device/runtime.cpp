#include "device/runtime.hpp"

#include <fmt/core.h>

#include "device/fairmq/stand_in.hpp"
#include "device/session.hpp"
#include "os/identity.hpp"
#include "os/kill_point.hpp"
#include "os/process.hpp"
#include "os/realtime.hpp"

namespace tailrace::detail {
namespace {

/// The supervisor went, or ended the run, before any data flowed.
struct Dismissed {};

/// A device that throws is a rank that has died, not one that has left.
struct Unwinding {
  std::optional<Session>& session;
  ~Unwinding() {
    if (session && std::uncaught_exceptions() != 0) session->fellowship().leave();
  }
};

/// One life of one replica. Members go in the reverse of this order, the device before its node.
class Life {
 public:
  explicit Life(os::Fd line) : orders_(engine_, std::move(line)) {}

  int live(const DeviceType& type) {
    int status = 0;
    try {
      const Unwinding unwinding{session_};
      configure(type);
      connect();
      run();
    } catch (const Dismissed&) {
      status = 0;
    } catch (...) {
      Failed failed = current_failure();
      failed.drained = drained_;
      if (session_) session_->abort();
      orders_.tether().send(failed);
      status = failed.bad_input ? 2 : 1;
    }
    device_.reset();
    // While the tether still brings the doors of ranks that it has yet to reach.
    if (session_) session_->fellowship().leave();
    const std::string fault = orders_.tether().stop();
    if (fault.empty()) return status;
    fmt::print(stderr, "{}: {}\n", os::process_label(), fault);
    return 1;
  }

 private:
  template <class Step>
  Step await() {
    std::optional<Order> order = orders_.tether().next_step();
    if (!order) throw Dismissed{};
    return std::get<Step>(std::move(*order));
  }

  void configure(const DeviceType& type) {
    context_.emplace(await<Configure>().plan);
    page_ =
        std::make_shared<CounterPage>(orders_.tether().take_attachment(), context_->plan.ends());
    if (!context_->plan.heap) orders_.exit_if_stuck(page_);
    device_ = context_->make(type);
    os::kill_point("device.configured");
    orders_.tether().send(context_->declared.summary());
  }

  void connect() {
    context_->realtime.before_node(!context_->plan.heap);
    session_.emplace(*context_, await<Connect>(), orders_, engine_, *page_);
    // Otherwise each message would cost its sender the core, and nothing would go in batches.
    if (context_->plan.crowded && !context_->plan.inputs.empty()) os::wait_for_turns();
    context_->realtime.with_node(session_->node(), context_->plan.memory, *engine_);
    device_->on_connect();
    os::kill_point("device.connected");
    const auto& sources = context_->declared.sources;
    orders_.tether().send(Connected{sources.has_value(),
                                    sources.value_or(std::vector<std::uint32_t>{}),
                                    context_->declared.last_run});
  }

  void run() {
    session_->start(await<Start>());
    orders_.tether().send(Running{});
    std::exception_ptr bad_input;
    try {
      session_->run(*device_);
    } catch (const InputError&) {
      if (!context_->declared.inputs.empty()) throw;
      bad_input = std::current_exception();
    }
    os::kill_point("device.draining");
    session_->end_streams(*device_, bad_input != nullptr);
    os::kill_point("device.drained");
    device_->on_stop();
    page_->counters().running_ns.stop(Clock::now());
    drained_ = true;
    if (bad_input) std::rethrow_exception(bad_input);
    orders_.tether().send(Finished{});
    os::kill_point("device.finished");
  }

  const std::shared_ptr<Engine> engine_ = std::make_shared<Engine>();
  StandingOrders orders_;
  std::shared_ptr<CounterPage> page_;
  std::optional<DeviceContext> context_;
  std::optional<Session> session_;
  std::unique_ptr<Device> device_;
  bool drained_ = false;
};

}  // namespace

int serve_device(const DeviceType& type, os::Fd line) { return Life(std::move(line)).live(type); }

os::Fd inherited_line() {
  const std::string number = os::environment(line_variable);
  if (number.empty()) return {};
  int descriptor = -1;
  parse_option(number, descriptor);
  return os::inherit_descriptor(descriptor);
}

int device_main(const DeviceType& type, int argc, char** argv) {
  const char* program = argc > 0 ? argv[0] : "device";
  try {
    os::Fd line = inherited_line();
    if (line) return serve_device(type, std::move(line));
    const std::vector<std::string> words(argv + (argc > 0 ? 1 : 0), argv + argc);
    if (fairmq::is_asked_for(words)) return fairmq::stand_in(type, program, words);
    fmt::print(stderr,
               "{0} is a Tailrace device. Name it in a topology, as command = [\"{0}\"], and start "
               "that with `tailrace run`.\nTo stand in for a FairMQ device, give it --id, and "
               "--mq-config or --channel-config.\n",
               program);
    return 2;
  } catch (const std::exception& error) {
    fmt::print(stderr, "{}: {}\n", program, error.what());
    return 1;
  }
}

}  // namespace tailrace::detail
