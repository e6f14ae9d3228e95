#include "run/ctl.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstdio>
#include <limits>
#include <tailrace/options.hpp>

#include "os/text.hpp"
#include "run/console.hpp"
#include "run/desk_client.hpp"
#include "run/topology.hpp"

namespace tailrace::runner {
namespace {

Request scale_request(const std::string& device, const std::string& count) {
  try {
    return {.verb = Request::scale,
            .target = device,
            .replicas = static_cast<std::uint32_t>(detail::parse_signed(count, 1, replica_limit))};
  } catch (const InputError& error) {
    throw InputError(std::string("the number of replicas: ") + error.what());
  }
}

std::uint64_t run_number(const std::string& word) {
  try {
    return detail::parse_signed(word, 1, std::numeric_limits<std::int64_t>::max() - 1);
  } catch (const InputError& error) {
    throw InputError(std::string("the run's number: ") + error.what());
  }
}

Request set_request(const std::string& text) {
  Assignment given = read_assignment(text);
  if (given.key == "replicas" && !given.setting.list)
    return scale_request(given.target, given.setting.values.front());
  return {Request::set, std::move(given.target), std::move(given.key), std::move(given.setting)};
}

Request request_of(const CtlOptions& options) {
  const std::vector<std::string> actions{"start",  "stop", "quit", "pause",
                                         "resume", "set",  "scale"};
  const auto& [action, words, domain, now] = options;
  if (std::ranges::count(actions, action) == 0) {
    throw InputError("unknown action " + text::quoted(action) + text::suggestion(action, actions));
  }
  const auto require = [&](std::size_t count, const char* form) {
    const bool may_be_now = options.action == "stop" || options.action == "quit";
    if (options.arguments.size() == count && (!options.now || may_be_now)) return;
    throw InputError(fmt::format("usage: tailrace ctl {}{} [--domain NAME]", options.action, form));
  };
  if (action == "set") {
    require(1, " DEVICE.KEY=VALUE");
    return set_request(words[0]);
  }
  if (action == "scale") {
    require(2, " DEVICE REPLICAS");
    return scale_request(words[0], words[1]);
  }
  if (action == "start") {
    require(words.empty() ? 0 : 1, " [RUN]");
    return {.verb = Request::start, .run = words.empty() ? 0 : run_number(words[0])};
  }
  if (action == "stop" || action == "quit") {
    require(0, " [--now]");
    if (now) return {Request::stop_now};
    return {action == "stop" ? Request::stop : Request::quit};
  }
  require(0, "");
  return {action == "pause" ? Request::pause : Request::resume};
}

}  // namespace

int control_run(const CtlOptions& options) {
  const Request request = request_of(options);
  const Reply reply = ask_run(options.domain.empty() ? only_live_run() : options.domain, request);
  if (!reply.text.empty()) Console().say(reply.text);
  std::fputs(reply.output.c_str(), stdout);
  return reply.exit_status;
}

}  // namespace tailrace::runner
