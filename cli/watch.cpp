#include "watch.hpp"

#include "run/watch/doctor.hpp"
#include "typed_options.hpp"

namespace tailrace::cli {

void WatchCommands::define_flags(CLI::App& run, runner::RunOptions& options) {
  run.add_option_function<std::string>(
         "--web", [&](const std::string& address) { options.web = address; },
         "Serve a live page and /metrics, as at 127.0.0.1:8080")
      ->type_name("HOST:PORT");
  add_typed(run, "--stuck-after", options.stuck_after,
            "Warn of a device or a run that stands still for this long; default 10s")
      ->type_name("TIME");
}

void WatchCommands::define(CLI::App& app) {
  CLI::App& top = *app.add_subcommand("top", "Show a run's devices, channels and bottleneck, live");
  top.add_option("--domain", top_.domain, "The run's name; by default the only live run")
      ->type_name("NAME");
  add_typed(top, "--interval", top_.interval, "Between snapshots; default 1s")->type_name("TIME");
  add_positive(top, "--count", top_.count, "End after this many snapshots");

  app.add_subcommand("doctor", "Check this host's limits, network and modules")
      ->add_flag("--json", json_, "Print JSON");
}

std::optional<int> WatchCommands::dispatch(const CLI::App& app) const {
  if (app.got_subcommand("top")) return runner::show_top(top_);
  if (app.got_subcommand("doctor")) return runner::run_doctor(json_);
  return std::nullopt;
}

}  // namespace tailrace::cli
