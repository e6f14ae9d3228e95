#include "run/root/requests.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "os/text.hpp"
#include "run/placement.hpp"
#include "run/status.hpp"

namespace tailrace::runner {
namespace {

/// Hosts that take longer are shown with their last known figures.
constexpr std::chrono::seconds survey_patience{2};
constexpr std::chrono::seconds order_patience{5};
constexpr std::chrono::seconds scale_patience{30};
constexpr std::chrono::seconds step_patience{30};

}  // namespace

void Requests::hear(Rank from, const Asked& asked) {
  const std::uint64_t ticket = ++last_ticket_;
  clients_[ticket] = {from, asked.client, Clock::time_point::max()};
  try {
    act(ticket, asked.request);
  } catch (const InputError& error) {
    answer(ticket, 2, error.what());
  }
}

std::string Requests::status() const {
  return status_json(domain_, census_, herald_.state(), tree_.counts(), watch_);
}

void Requests::act(std::uint64_t ticket, const Request& request) {
  const auto succeed = [this, ticket](const auto&... /*all*/) { answer(ticket, 0, ""); };
  if (request.verb == Request::status) {
    const auto tell = [this, ticket](const auto&... /*all*/) {
      answer(ticket, 0, status());
      return false;
    };
    herald_.decree(Survey{herald_.new_errand()}, {tell, survey_patience, tell});
  } else if (request.verb == Request::pause || request.verb == Request::resume) {
    answer_by(ticket, order_patience, 0,
              "some source is still in produce(), or out of reach; it will obey as soon as it can");
    herald_.decree(PauseRun{herald_.new_errand(), request.verb == Request::pause}, {succeed});
  } else if (request.verb == Request::start ||
             (request.verb == Request::stop && topology_.numbered_runs)) {
    start_or_stop(ticket, request);
  } else if (request.verb == Request::stop || request.verb == Request::quit) {
    succeed();  // First, since the run may end at once.
    shutdown_.wind_down("draining, as `tailrace ctl` has asked");
  } else if (request.verb == Request::stop_now) {
    succeed();
    shutdown_.stop("`tailrace ctl` has asked");
  } else if (request.verb == Request::set) {
    set_option(ticket, request);
  } else {
    if (request.target.find('/') != std::string::npos)
      throw InputError("name a device, not one of its replicas");
    const ReplicaId id = find_running(request.target);
    answer_by(
        ticket, scale_patience, 1,
        "the change is still under way: a new replica is slow to start, or a sender is stopped");
    scaler_.scale(id.device, request.replicas, [this, ticket](const std::string& failure) {
      answer(ticket, failure.empty() ? 0 : 1,
             failure.empty() ? "" : "nothing has changed: " + failure);
    });
  }
}

void Requests::start_or_stop(std::uint64_t ticket, const Request& request) {
  Client& client = clients_.at(ticket);
  client.late_at = Clock::now() + step_patience;
  client.if_late = [this] { return Reply{0, 1, runs_.describe_wait()}; };
  const bool starts = request.verb == Request::start;
  const auto then = [this, ticket, starts](std::uint64_t run, const std::string& failure) {
    if (!failure.empty()) return answer(ticket, 1, failure);
    answer(ticket, 0, "", starts ? fmt::format("{}\n", run) : "");
  };
  starts ? runs_.start(request.run, then) : runs_.stop(then);
}

ReplicaId Requests::find_running(const std::string& name) const {
  const RunState& state = herald_.state();
  const ReplicaId id = require_replica(topology_, state, name);
  if (!state.started() || state.ending != Ending::none) {
    throw InputError(state.ending == Ending::none ? "the run has not started yet"
                                                  : "the run is ending");
  }
  return id;
}

void Requests::set_option(std::uint64_t ticket, const Request& request) {
  const ReplicaId id = find_running(request.target);
  const std::vector<std::string>& keys = start_up_.declaration(id.device).keys;
  if (std::ranges::count(runner_keys(), request.key) != 0) {
    throw InputError(text::quoted(request.key) + " cannot be changed while the run goes on");
  }
  if (std::ranges::count(keys, request.key) == 0) {
    throw InputError(fmt::format("unknown key {} for device {}{}", text::quoted(request.key),
                                 text::quoted(topology_.devices[id.device].name()),
                                 text::suggestion(request.key, keys)));
  }
  const bool for_one = request.target.find('/') != std::string::npos;
  const TryOption trial{
      herald_.new_errand(),
      id.device,
      {for_one ? id.replica : OptionChange::every_replica, request.key, request.setting}};
  // A value that no device has looked at could fail the next one to be restarted.
  if (std::ranges::none_of(census_.records(), [&](const auto& entry) {
        return entry.second.stage == Stage::running &&
               concerns(trial, entry.first, topology_, herald_.state());
      })) {
    throw InputError(text::quoted(request.target) + " is not running");
  }
  answer_by(
      ticket, order_patience, 1,
      "some replica is still in a hook, or out of reach; it gets the value as soon as it can");
  herald_.decree(trial, {[this, ticket, trial](const Done& all) {
                   if (all.complaint.empty()) herald_.decree(KeepOption{trial});
                   answer(ticket, all.complaint.empty() ? 0 : 2, all.complaint);
                 }});
}

void Requests::answer(std::uint64_t ticket, int exit_status, std::string text, std::string output) {
  const auto client = clients_.extract(ticket);
  if (client)
    tree_.send_letter(client.mapped().host, pack(Reply{client.mapped().number, exit_status,
                                                       std::move(text), std::move(output)}));
}

void Requests::answer_by(std::uint64_t ticket, Clock::duration patience, int exit_status,
                         std::string text) {
  Client& client = clients_.at(ticket);
  client.late_at = Clock::now() + patience;
  client.if_late = [reply = Reply{0, exit_status, std::move(text)}] { return reply; };
}

Clock::time_point Requests::tick() {
  Clock::time_point next = Clock::time_point::max();
  for (auto entry = clients_.begin(); entry != clients_.end();) {
    const auto& [ticket, client] = *entry++;
    if (Clock::now() < client.late_at) {
      next = std::min(next, client.late_at);
    } else {
      const Reply reply = client.if_late();
      answer(ticket, reply.exit_status, reply.text);
    }
  }
  return next;
}

}  // namespace tailrace::runner
