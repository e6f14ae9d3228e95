#include "run/tap_server.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "os/identity.hpp"
#include "os/text.hpp"
#include "run/placement.hpp"

namespace tailrace::runner {
namespace {

void check_tapped_port(const Replica& replica, const std::string& port) {
  const std::vector<std::string>& ports = replica.outputs();
  const std::string device = text::quoted(replica.spec().name());
  if (ports.empty()) {
    throw Error(fmt::format("device {} has no output; tap the device that sends to it", device));
  }
  if (std::ranges::count(ports, port) == 0) {
    throw Error(fmt::format("device {} has no output port {}{}", device, text::quoted(port),
                            text::suggestion(port, ports)));
  }
}

}  // namespace

TapServer::TapServer(const std::string& domain, bool is_root, const Topology& topology,
                     const RunState& state, Replicas& replicas, const os::EventSet& events,
                     std::uint64_t tag)
    : directory_(domain),
      topology_(topology),
      state_(state),
      replicas_(replicas),
      events_(events),
      tag_(tag) {
  if (!is_root && directory_.is_listening(tap_entry)) return;
  listener_ = directory_.listen(tap_entry);
  events_.watch(listener_, tag_);
}

TapServer::~TapServer() {
  if (listener_) directory_.remove(tap_entry);
  try {
    for (Client& client : clients_) withdraw(client);
  } catch (const std::exception&) {
    return;  // They see the hang-up.
  }
}

void TapServer::listen() {
  try {
    while (os::Fd socket = os::accept_own_user(listener_)) {
      events_.watch(socket, tag_);
      clients_.push_back({std::move(socket)});
    }
  } catch (const os::SystemError&) {  // NOLINT(bugprone-empty-catch)
    // We are out of descriptors: that tap waits, and the run goes on.
  }
  clients_.remove_if([](Client& client) { return !hear(client); });
}

bool TapServer::hear(Client& client) {
  for (nlohmann::json packet;;) {
    try {
      const os::Io result = receive_json(client.socket, packet);
      if (result == os::Io::again) return true;
      if (result != os::Io::done || client.request) break;
      client.request = tap_request_of(packet);
    } catch (const Error& error) {
      send_json(client.socket, {{"error", error.what()}});
      break;
    }
  }
  withdraw(client);
  return false;
}

void TapServer::tick(bool configured) {
  clients_.remove_if([&](Client& client) {
    if (!configured || !client.request) return false;
    if (client.tapped.empty() && !grant(client)) return true;
    if (!std::ranges::all_of(client.tapped, &Replica::ended)) return false;
    withdraw(client);
    return true;
  });
}

std::vector<Replica*> TapServer::find_replicas(const std::string& name) const {
  const ReplicaId id = require_replica(topology_, state_, name);
  const bool one = name.find('/') != std::string::npos;
  std::vector<Replica*> found;
  for (Replica& replica : replicas_) {
    if (one ? replica.id() == id : replica.id().device == id.device) found.push_back(&replica);
  }
  if (!found.empty()) return found;
  throw Error(fmt::format("{} runs on the host of rank {}; tap it there", text::quoted(name),
                          state_.devices[id.device].hosts[id.replica]));
}

/// In turns, since a device may count in a slot for a moment after its tap has been withdrawn.
std::uint32_t TapServer::free_slot() {
  for (std::size_t tries = detail::tap_limit; tries > 0; --tries) {
    last_slot_ = (last_slot_ + 1) % detail::tap_limit;
    const auto has_it = [&](const Client& client) {
      return !client.tapped.empty() && client.request->plan.slot == last_slot_;
    };
    if (std::ranges::none_of(clients_, has_it)) return last_slot_;
  }
  throw Error(fmt::format("the run has {} taps already, which is the most", detail::tap_limit));
}

bool TapServer::grant(Client& client) {
  const std::string& target = client.request->target;
  detail::TapPlan& plan = client.request->plan;
  const std::size_t dot = target.find('.');
  plan.port = dot == std::string::npos ? "out" : target.substr(dot + 1);
  plan.address = fmt::format("local://tap-{:016x}", os::random_id());
  try {
    std::vector<Replica*> found = find_replicas(target.substr(0, dot));
    check_tapped_port(*found.front(), plan.port);
    plan.slot = free_slot();
    client.tapped = std::move(found);
  } catch (const Error& error) {
    send_json(client.socket, {{"error", error.what()}});
    return false;
  }
  client.missed_before = missed_in_slot(client);
  std::vector<std::string> names(client.tapped.size());
  std::ranges::transform(client.tapped, names.begin(), &Replica::name);
  send_json(client.socket, {{"address", plan.address}, {"port", plan.port}, {"replicas", names}});
  for (Replica* replica : client.tapped) replica->add_tap(plan);
  return true;
}

std::uint64_t TapServer::missed_in_slot(const Client& client) {
  std::uint64_t missed = 0;
  for (const Replica* replica : client.tapped) {
    missed += replica->counters().tap_missed[client.request->plan.slot].get();
  }
  return missed;
}

void TapServer::withdraw(Client& client) {
  if (client.tapped.empty()) return;
  for (Replica* replica : client.tapped) replica->remove_tap(client.request->plan.slot);
  send_json(client.socket, {{"missed", missed_in_slot(client) - client.missed_before}});
}

}  // namespace tailrace::runner
