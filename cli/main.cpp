#include <CLI/CLI.hpp>
#include <cstdio>
#include <tailrace/options.hpp>

#include "cluster/multicast.hpp"
#include "fairmq.hpp"
#include "formats/extract.hpp"
#include "formats/inspect.hpp"
#include "manual.hpp"
#include "os/terminal.hpp"
#include "os/text.hpp"
#include "run/commands.hpp"
#include "run/console.hpp"
#include "run/ctl.hpp"
#include "run/import/import.hpp"
#include "run/launch.hpp"
#include "run/persistent.hpp"
#include "run/scaffold.hpp"
#include "run/tap.hpp"
#include "run/worker.hpp"
#include "typed_options.hpp"
#include "watch.hpp"

namespace tailrace {
namespace {

struct Arguments {
  runner::RunOptions run;
  runner::PersistentOptions persistent;
  runner::TapOptions tap;
  runner::CtlOptions ctl;
  runner::LaunchOptions launch;
  cli::WatchCommands watch;
  std::string project;
  std::vector<std::string> recordings;
  bool topology = false;
  std::string configuration;
  std::uint32_t source = 0;
  bool json = false;
};

void define_tap(CLI::App& tap, runner::TapOptions& options) {
  tap.add_option("PORT", options.target, "DEVICE.PORT, DEVICE for its 'out', or DEVICE/2.PORT")
      ->required()
      ->type_name("");
  tap.add_option("--domain", options.domain, "The run's name; by default the only live run")
      ->type_name("NAME");
  add_positive(tap, "--count", options.count, "End after this many messages");
  add_positive(tap, "--every", options.filter.every, "Only frames whose id is a multiple of this");
  add_list(tap, "--source", options.filter.sources, "Only these sources")->type_name("ID,...");
  add_list(tap, "--kind", options.filter.kinds, "Only these kinds")->type_name("KIND,...");
  CLI::Option* json = tap.add_flag("--json", options.json, "Print each line as JSON");
  CLI::Option* hex = add_positive(tap, "--hex", options.hex, "Print this many bytes of payload");
  tap.add_option("--record", options.record, "Write a new recording, in place of printing")
      ->type_name("FILE")
      ->excludes(json, hex);
}

void add_topology(CLI::App& command, runner::RunOptions& options) {
  command.add_option("TOPOLOGY", options.topology, "The topology file")->required()->type_name("");
  command.add_option("--set", options.overrides, "Override a device's key; may be repeated")
      ->type_name("DEVICE.KEY=VALUE")
      ->expected(1)
      ->allow_extra_args(false)
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
  command.add_flag("--threads", options.threads,
                   "One process and heap memory; stock devices only, and no restarts");
}

void add_persistent(CLI::App& app, runner::PersistentOptions& options) {
  CLI::App& command = *app.add_subcommand("persistent", "Work on a domain's persistent buffers");
  command.add_option("ACTION", options.action, "list, put NAME FILE, get NAME or remove NAME")
      ->required()
      ->type_name("");
  command.add_option("NAME", options.name, "The buffer's name")->type_name("");
  command.add_option("FILE", options.file, "The file to publish")->type_name("");
  command.add_option("--domain", options.domain, "The domain")->required()->type_name("NAME");
  command.add_flag("--json", options.json, "Print the list as JSON");
}

/// As add_typed(), for a count of hosts or a rank.
void add_count(CLI::App& command, const std::string& name, std::uint32_t least,
               const std::function<void(std::uint32_t)>& take, const char* help) {
  const auto parse = [=](const std::string& text) {
    take(static_cast<std::uint32_t>(
        detail::parse_signed(text, least, runner::host_limit - 1 + least)));
  };
  command.add_option_function<std::string>(name, checked(name, parse), help)->type_name("N");
}

void define_hosts(CLI::App& run, runner::RunOptions& options) {
  run.option_defaults()->group("Several hosts, under mpirun or srun, or with --join");
  run.add_option("--join", options.join,
                 "With no launcher: where the root listens, and the others call")
      ->type_name("HOST:PORT");
  add_count(
      run, "--hosts", 1, [&](std::uint32_t count) { options.hosts = count; },
      "How many hosts to wait for; by default those that the topology names");
  add_count(
      run, "--rank", 0, [&](std::uint32_t rank) { options.rank = rank; },
      "This host's rank; by default in order of arrival");
  add_typed(run, "--join-timeout", options.join_timeout, "How long to wait for them; default 2min")
      ->type_name("TIME");
  add_typed(run, "--host-timeout", options.host_timeout,
            "Give up a host that is silent for this long; default 10s")
      ->type_name("TIME");
  add_list(run, "--interface", options.interfaces,
           "A rail on each; by default one, on the way to the root")
      ->type_name("NAME,...");
  run.add_option("--transport", options.transport,
                 "For data between hosts: tcp, the default, or ucx")
      ->check(CLI::IsMember({"tcp", "ucx"}).description(""))
      ->type_name("NAME");
  run.add_flag("--encrypt", options.encrypt, "Encrypt all that goes between hosts");
  add_count(
      run, "--fan-out", 1, [&](std::uint32_t count) { options.fan_out = count; },
      "How many hosts each passes control on to; default 16");
  run.add_flag_callback(
      "--multicast",
      [&] {
        if (options.multicast.empty()) options.multicast = detail::Multicast::default_group;
      },
      "Broadcast control by multicast, where that reaches");
  run.add_option("--multicast-group", options.multicast, "As --multicast, on another group")
      ->type_name("GROUP:PORT");
}

void define_ctl(CLI::App& ctl, runner::CtlOptions& options) {
  ctl.add_option(
         "ACTION", options.action,
         "start [RUN], stop, quit, pause, resume, set DEVICE.KEY=VALUE or scale DEVICE REPLICAS")
      ->required()
      ->type_name("");
  ctl.add_option("ARGUMENTS", options.arguments, "The action's")->type_name("");
  ctl.add_option("--domain", options.domain, "The run's name; by default the only live run")
      ->type_name("NAME");
  ctl.add_flag("--now", options.now, "With stop or quit: kill the devices, in place of draining");
}

void define_commands(CLI::App& app, Arguments& arguments) {
  CLI::App& run =
      *app.add_subcommand("run", "Run a topology until its streams end; Ctrl-C drains it");
  add_topology(run, arguments.run);
  run.add_option("--domain", arguments.run.domain,
                 "Name the run, for `tailrace status` and `tap`; by default the name is new")
      ->type_name("NAME");
  run.add_option("--report", arguments.run.report, "Write a JSON report")->type_name("FILE");
  add_typed(run, "--drain-timeout", arguments.run.drain_timeout,
            "Stop a drain in which nothing has moved for this long; default 30s")
      ->type_name("TIME");
  run.add_flag("--paused", arguments.run.paused,
               "Start with the sources paused, until `tailrace ctl resume`");
  cli::WatchCommands::define_flags(run, arguments.run);
  define_hosts(run, arguments.run);

  add_topology(*app.add_subcommand("check", "Validate a topology, and start nothing"),
               arguments.run);

  CLI::App& status = *app.add_subcommand("status", "Show the devices of a running topology");
  status
      .add_option("--domain", arguments.run.domain, "The run's name; by default the only live run")
      ->type_name("NAME");
  status.add_flag("--json", arguments.json, "Print JSON");
  arguments.watch.define(app);

  define_ctl(*app.add_subcommand("ctl", "Start and stop runs, or pause, change or end a topology"),
             arguments.ctl);

  CLI::App& launch = *app.add_subcommand("launch", "Start the ranks of a group on this host");
  add_positive(launch, "-n", arguments.launch.ranks, "How many ranks")->required();
  launch.add_option("PROGRAM", arguments.launch.words, "The program, and its arguments")
      ->required()
      ->type_name("");
  launch.positionals_at_end();

  add_persistent(app, arguments.persistent);
  define_tap(*app.add_subcommand("tap", "Print or record a sample of what a running device sends"),
             arguments.tap);

  CLI::App& inspect = *app.add_subcommand("inspect", "List the frames of a recording");
  CLI::Option* as_json = inspect.add_flag("--json", arguments.json, "Print JSON");
  inspect.add_flag("--topology", arguments.topology, "Print only the topology that made it")
      ->excludes(as_json);

  CLI::App& extract =
      *app.add_subcommand("extract", "Write one source's payload to standard output");
  add_typed(extract, "--source", arguments.source, "The source's id")->required()->type_name("ID");

  for (CLI::App* command : {&inspect, &extract}) {
    command
        ->add_option("RECORDING", arguments.recordings,
                     "The files of one run, or - for standard input")
        ->required()
        ->type_name("");
  }

  cli::define_fairmq(app, arguments.configuration);

  app.add_subcommand("new", "Make a small project with one device and a topology")
      ->add_option("NAME", arguments.project, "The directory to make, which also names the device")
      ->required()
      ->type_name("");
}

/// CLI11 complains of what is missing before what is misspelt, and suggests nothing.
std::string explain(const CLI::App& app, const CLI::ParseError& error) {
  const std::vector<CLI::App*> chosen = app.get_subcommands();
  const CLI::App& command = chosen.empty() ? app : *chosen.front();
  for (const std::string& word : command.remaining()) {
    std::vector<std::string> known;
    if (word.starts_with('-')) {
      for (const CLI::Option* option : command.get_options()) {
        if (option->nonpositional()) known.push_back(option->get_name());
      }
      return "unknown option " + text::quoted(word) + text::suggestion(word, known);
    }
    if (chosen.empty()) {
      for (const CLI::App* other : app.get_subcommands({})) known.push_back(other->get_name());
      return "unknown command " + text::quoted(word) + text::suggestion(word, known);
    }
  }
  return std::string(error.what()) + "; see `tailrace " +
         (chosen.empty() ? "" : command.get_name() + " ") + "--help`";
}

int dispatch(int argc, char** argv) {
  if (argc > 2 && argv[1] == cli::stand_in_command && argv[2][0] != '-' &&
      std::string_view(argv[argc - 1]) != "--help") {
    return cli::stand_in(argv[2], {argv + 3, argv + argc});
  }
  if (argc == 4 && std::string_view(argv[1]) == runner::device_subcommand) {
    return runner::serve_stock_device(argv[2], argv[3]);
  }
  if (argc > 1 && argv[1] == runner::rank_subcommand) runner::become_rank({argv + 2, argv + argc});

  Arguments arguments;
  CLI::App app("Moves instrument data between processes, with no copy.", "tailrace");
  app.set_version_flag("--version", "tailrace " TAILRACE_VERSION, "Print the version and exit");
  app.require_subcommand(1);
  app.footer("Exit status: 0 done; 1 the run failed, or data was lost; 2 bad usage or input.");
  define_commands(app, arguments);
  if (argc == 2 && argv[1] == cli::manual_flag) return cli::print_manual(app);
  if (argc == 1) {
    std::fputs(app.help().c_str(), stderr);
    return 2;
  }
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    throw InputError(explain(app, error));
  }

  if (app.got_subcommand("run")) return runner::run_topology(arguments.run);
  if (app.got_subcommand("check")) return runner::check_topology(arguments.run);
  if (app.got_subcommand("status"))
    return runner::show_status(arguments.run.domain, arguments.json);
  if (const std::optional<int> status = arguments.watch.dispatch(app)) return *status;
  if (app.got_subcommand("ctl")) return runner::control_run(arguments.ctl);
  if (app.got_subcommand("persistent")) return runner::manage_persistent(arguments.persistent);
  if (app.got_subcommand("new")) return runner::make_project(arguments.project, TAILRACE_VERSION);
  if (app.got_subcommand("import")) return runner::import_topology(arguments.configuration);
  if (app.got_subcommand("launch")) return runner::launch_ranks(arguments.launch);
  if (app.got_subcommand("tap")) return runner::tap_run(arguments.tap);
  if (arguments.topology) {
    formats::print_topology(arguments.recordings, stdout);
  } else if (app.got_subcommand("inspect")) {
    formats::inspect(arguments.recordings, arguments.json, stdout, stderr);
  } else {
    formats::extract(arguments.recordings, arguments.source, stdout, stderr);
  }
  return 0;
}

}  // namespace
}  // namespace tailrace

int main(int argc, char** argv) {
  tailrace::os::fill_standard_streams();
  try {
    return tailrace::dispatch(argc, argv);
  } catch (const tailrace::InputError& error) {
    tailrace::runner::Console().say(error.what());
    return 2;
  } catch (const std::exception& error) {
    tailrace::runner::Console().say(error.what());
    return 1;
  }
}
