// A stand-in is an ordinary device, whose ports have ZeroMQ addresses. A thread of its own process
// plays the supervisor, and shares only the line and the counters with it.

#include "device/fairmq/stand_in.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <cstdlib>

#include "cluster/counters.hpp"
#include "cluster/line.hpp"
#include "device/fairmq/wiring.hpp"
#include "device/runtime.hpp"
#include "os/interrupts.hpp"
#include "os/socket.hpp"
#include "os/text.hpp"

namespace tailrace::detail::fairmq {
namespace {

void say(const std::string& name, const std::string& what) {
  std::fputs((text::printable(name + ": " + what) + "\n").c_str(), stderr);
}

class Overseer {
 public:
  Overseer(Plan plan, std::vector<std::uint32_t> sources, Clock::duration patience, os::Fd line)
      : plan_(std::move(plan)),
        sources_(std::move(sources)),
        patience_(patience),
        page_(plan_.ends()),
        line_(std::move(line)) {
    events_.watch(line_.socket(), 0, true);
    events_.watch(interrupts_.bell().descriptor());
    events_.watch(ended_.descriptor());
  }

  /// Until the device hangs up, or finish() is called.
  void run() {
    line_.send(Configure{plan_}, page_.descriptor().get());
    for (bool last = false; !last; last = last || line_.hung_up()) {
      last = finished_;
      line_.flush();
      while (const std::optional<Answer> answer = line_.receive_answer()) hear(*answer);
      if (!last && !line_.hung_up()) events_.wait(watch_drain());
    }
  }

  void finish() {
    finished_ = true;
    ended_.ring();
  }

  /// Returns whether any data was lost.
  bool report() const {
    const Counters& counters = page_.counters();
    // Subscribers come and go as they please.
    const bool pushes = std::ranges::count(plan_.outputs, Pattern::push, &PortPlan::pattern) != 0;
    const std::uint64_t lost = pushes ? counters.lost.get() : 0;
    say(plan_.name, fmt::format("{} messages in, {} out, {} lost", counters.messages_in.get(),
                                counters.messages_out.get(), lost));
    return lost != 0;
  }

 private:
  void hear(const Answer& answer) {
    if (std::holds_alternative<Configured>(answer)) {
      line_.send(Connect{.fellow_hosts = {0}});
    } else if (std::holds_alternative<Connected>(answer)) {
      line_.send(Start{.sources = sources_});
    } else if (std::holds_alternative<Running>(answer)) {
      say(plan_.name, "running");
    } else if (const auto* const warning = std::get_if<Warning>(&answer)) {
      say(plan_.name, warning->text);
    } else if (const auto* const failed = std::get_if<Failed>(&answer)) {
      say(plan_.name, failed->text);
    }
  }

  /// Returns when to look again.
  Deadline watch_drain() {
    if (os::Interrupts::count() == 0) return Deadline::never();
    if (os::Interrupts::count() > 1) give_up("interrupted again");
    const std::uint64_t progress = page_.counters().progress();
    if (!progress_) {
      say(plan_.name, "draining; interrupt again to stop at once");
      line_.send(Drain{});
      line_.send(PeerGone{outside_peers, Fate::finished});
    }
    if (std::exchange(progress_, progress) != progress) give_up_at_ = Deadline(patience_);
    if (give_up_at_.passed()) {
      give_up(fmt::format("the drain has made no progress for {:g} s",
                          std::chrono::duration<double>(patience_).count()));
    }
    return std::chrono::milliseconds(250);
  }

  /// The device's own thread may be the thing that is stuck.
  [[noreturn]] void give_up(const std::string& why) const {
    say(plan_.name, why + "; stopping at once, and losing what was queued");
    std::_Exit(1);
  }

  const Plan plan_;
  const std::vector<std::uint32_t> sources_;
  const Clock::duration patience_;
  const CounterPage page_;
  const os::Interrupts interrupts_;
  const os::Bell ended_;
  const os::EventSet events_;
  std::atomic<bool> finished_{false};
  Line line_;
  std::optional<std::uint64_t> progress_;  ///< Set once it drains.
  Deadline give_up_at_ = Deadline::never();
};

int run_stand_in(const DeviceType& type, const Arguments& arguments) {
  Plan plan;
  plan.name = arguments.id;
  plan.base = ".";
  plan.memory = arguments.memory;
  plan.options = arguments.options();
  // A plan names the ports, which only the constructor knows.
  const auto described = describe_device(type, plan);
  if (const auto* const failed = std::get_if<Failed>(&described)) {
    say(plan.name, failed->text);
    return failed->bad_input ? 2 : 1;
  }
  arguments.check_options(std::get<Configured>(described).keys);
  Wiring wiring = wire(arguments, std::get<Configured>(described));
  for (const std::string& warning : wiring.warnings) say(plan.name, warning);
  plan.inputs = std::move(wiring.inputs);
  plan.outputs = std::move(wiring.outputs);

  auto [ours, devices] = os::socket_pair();
  Overseer overseer(std::move(plan), wiring.sources, arguments.drain_timeout, std::move(ours));
  int status = 1;
  {
    struct Joined {
      Overseer& overseer;
      std::thread thread;
      ~Joined() {
        overseer.finish();
        thread.join();
      }
    } const joined{overseer, os::start_quiet_thread("tailrace-watch", [&] { overseer.run(); })};
    status = serve_device(type, std::move(devices));
  }
  return status == 0 && overseer.report() ? 1 : status;
}

}  // namespace

bool is_asked_for(std::span<const std::string> words) {
  return std::ranges::any_of(words, [](const std::string& word) {
    const std::string option = word.substr(0, word.find('='));
    return option == "--id" || option == "--mq-config" || option == "--channel-config";
  });
}

int stand_in(const DeviceType& type, const std::string& program,
             std::span<const std::string> words) {
  try {
    return run_stand_in(type, Arguments(words));
  } catch (const InputError& error) {
    say(program, error.what());
    return 2;
  }
}

}  // namespace tailrace::detail::fairmq
