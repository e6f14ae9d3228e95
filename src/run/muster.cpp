#include "run/muster.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <thread>

#include "cluster/fields.hpp"
#include "cluster/tree_frames.hpp"
#include "os/calendar.hpp"
#include "os/domain.hpp"
#include "os/identity.hpp"
#include "os/inet.hpp"
#include "os/process.hpp"
#include "os/text.hpp"
#include "run/placement.hpp"

namespace tailrace::runner {
namespace {

using detail::TcpWires;

/// What the root gives the launcher for the others. With no key, it has given up.
struct Invitation {
  std::string key{};
  std::uint64_t network = 0;  ///< A host with the same one calls on the loopback.
  std::string port{};
  std::vector<std::string> addresses{};
};

constexpr const char* invitation_key = "tailrace.root";

std::string everywhere() {
  const auto six = [](const std::string& address) { return address.starts_with('['); };
  return std::ranges::any_of(os::own_addresses(), six) ? "[::]:0" : "0.0.0.0:0";
}

/// Those of the host's own name come first, since that is the network which its owner means.
std::vector<std::string> advertised_addresses() {
  std::vector<std::string> own = os::own_addresses();
  if (own.size() < 2) return own;
  try {
    const std::vector<RailPlace> named = os::resolve_place(os::host_name() + ":1");
    std::stable_partition(own.begin(), own.end(), [&](const std::string& address) {
      return std::ranges::count(named, address + ":1", &RailPlace::text) != 0;
    });
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a host need not know its own name
  }
  return own;
}

class Muster {
 public:
  Muster(const RunOptions& options, const Topology* topology, const std::string& fault)
      : options_(options), topology_(topology) {
    const std::string directory = os::DomainDirectory("default").path();
    network_ = os::host_token(directory);
    it_.engine = std::make_shared<detail::Engine>();
    it_.own = {.host_name = os::host_name(),
               .host = options.threads ? os::random_id() : network_,
               .directory = os::directory_token(directory),
               .topology = topology != nullptr ? topology->fingerprint : 0,
               .fault = fault};
  }

  Membership alone() && {
    make_wires(0);
    return std::move(*this).lead(1);
  }

  Membership by_launcher(std::unique_ptr<detail::Launcher> launcher) && {
    it_.launched = it_.in_cluster = true;
    it_.own.rank = launcher->rank();
    if (it_.own.rank == 0) return std::move(*this).invite(*launcher);

    launcher->fence();
    const auto root = detail::fields::unpack<Invitation>(launcher->get(0, invitation_key));
    launcher.reset();
    if (root.key.empty()) throw Dismissal();
    it_.key = root.key;
    std::vector<std::string> places{"127.0.0.1"};
    if (root.network != network_) places = root.addresses;
    for (std::string& place : places) place += root.port;
    return std::move(*this).follow(places, everywhere());
  }

  Membership by_hand() && {
    it_.in_cluster = true;
    it_.own.rank = options_.rank.value_or(0);
    const std::vector<RailPlace> found = read_join();
    const bool loopback = std::ranges::all_of(found, &RailPlace::loopback);
    if (it_.key.empty() && (!loopback || options_.encrypt)) {
      throw InputError(
          "--join needs the run's key: put the same 32 random bytes in a private file on each "
          "host, and name it in TAILRACE_KEY_FILE");
    }
    if (it_.own.rank == 0 && std::ranges::all_of(found, &RailPlace::here) && take_root(found)) {
      return std::move(*this).lead(hosts_by_hand());
    }
    if (options_.rank == 0U) {
      throw InputError(fmt::format("rank 0 must listen at {}, which is taken or is another host's",
                                   text::quoted(options_.join)));
    }
    std::vector<std::string> places(found.size());
    std::ranges::transform(found, places.begin(), &RailPlace::text);
    const std::string own = loopback ? os::source_towards(places.back()) : everywhere();
    return std::move(*this).follow(loopback ? std::vector{places.back()} : places, own);
  }

 private:
  void make_wires(std::uint64_t token) {
    it_.own.token = token;
    it_.wires = TcpWires::create(it_.engine, {it_.key, options_.encrypt, token});
  }

  std::vector<RailPlace> read_join() {
    try {
      it_.key = detail::net::Key::secret_in("");
      return os::resolve_place(options_.join);
    } catch (const Error& error) {
      throw InputError(std::string("--join: ") + error.what());
    }
  }

  std::uint32_t hosts_by_hand() const {
    const std::uint32_t hosts = options_.hosts != 0 ? options_.hosts : hosts_named(*topology_);
    if (hosts != 0) return hosts;
    throw InputError("--join needs --hosts N, unless the topology names its hosts");
  }

  bool take_root(const std::vector<RailPlace>& places) {
    make_wires(0);
    for (const RailPlace& place : places) {
      it_.own.port = it_.wires->listen(place.text);
      if (it_.own.port.empty()) return false;
    }
    it_.joined_at = os::InetAddress::parse(places.back().text).host();
    if (it_.joined_at == "0.0.0.0" || it_.joined_at == "[::]") {
      const std::vector<std::string> own = os::own_addresses();
      it_.joined_at = own.empty() ? "127.0.0.1" : own.front();
    }
    return true;
  }

  Membership invite(detail::Launcher& launcher) && {
    Invitation invitation;
    if (topology_ != nullptr) {
      const detail::net::Digest random = detail::net::random_digest();
      it_.key.assign(reinterpret_cast<const char*>(random.data()), random.size());
      make_wires(0);
      it_.own.port = it_.wires->listen(everywhere());
      invitation = {
          it_.key, network_, it_.own.port,
          options_.interfaces.empty() ? advertised_addresses() : addresses_of(options_.interfaces)};
    }
    launcher.put(invitation_key, detail::fields::pack(invitation));
    launcher.fence();
    if (topology_ == nullptr) throw Dismissal();
    return std::move(*this).lead(launcher.size());
  }

  Membership lead(std::uint32_t hosts) && {
    if (hosts > host_limit) throw InputError(fmt::format("a run has at most {} hosts", host_limit));
    const std::uint64_t run = os::random_id();
    const std::string domain =
        options_.domain.empty() ? fmt::format("run-{:012x}", run >> 16U) : options_.domain;
    it_.welcome = {.charter = {run, domain, hosts, options_.host_timeout, options_.multicast},
                   .state = place_replicas(*topology_, hosts)};
    it_.welcome.state.paused = options_.paused;
    it_.welcome.state.run.started_ns = os::calendar_time();
    return std::move(it_);
  }

  Membership follow(const std::vector<std::string>& root, const std::string& own) && {
    make_wires(os::random_id());
    it_.own.port = it_.wires->listen(own);
    it_.welcome = unpack<Welcome>(apply_at(root));
    if (it_.welcome.refusal.empty()) return std::move(it_);
    if (it_.launched) throw Dismissal();
    throw InputError("the run has refused this host: " + it_.welcome.refusal);
  }

  /// By hand, the root may not have been started yet. A launcher's was listening before its address
  /// was known, so if many calls fail it has gone.
  std::string apply_at(const std::vector<std::string>& places) const {
    const os::EventSet events;
    events.watch(it_.wires->bell().descriptor());
    const Deadline deadline(options_.join_timeout);
    std::uint64_t calls_left = it_.launched ? 20 : ~std::uint64_t{0};
    std::string why = "it has no address that another host could reach";
    for (auto pause = std::chrono::milliseconds(2);
         !deadline.passed() && !places.empty() && calls_left-- > 0;) {
      const detail::WireId wire = it_.wires->dial({0, places});
      it_.wires->send(wire, detail::tree::encode(detail::tree::Knock{pack(it_.own)}));
      std::optional<TcpWires::Event> event;
      while (!(event = it_.wires->take_event_of(wire)) && !deadline.passed()) events.wait(deadline);
      it_.wires->close(wire);
      why = event ? std::move(event->text) : "not all the hosts above this one have joined";
      if (event && event->kind == TcpWires::Event::message) return why;
      if (event && event->kind == TcpWires::Event::mismatch && !it_.launched) {
        throw InputError(fmt::format("cannot join {}: {}", text::quoted(options_.join), why));
      }
      std::this_thread::sleep_for(
          std::exchange(pause, std::min(2 * pause, std::chrono::milliseconds(250))));
    }
    throw Error(fmt::format("{} could not join the run{}, and has given up: {}", it_.own.host_name,
                            places.empty() ? "" : " at " + places.front(), why));
  }

  const RunOptions& options_;
  const Topology* topology_;
  std::uint64_t network_ = 0;
  Membership it_;
};

}  // namespace

Membership muster(const RunOptions& options, std::unique_ptr<detail::Launcher> launcher,
                  const Topology* topology, const std::string& fault) {
  if (launcher) return Muster(options, topology, fault).by_launcher(std::move(launcher));
  if (topology == nullptr) throw Dismissal();
  Muster joiner(options, topology, fault);
  return options.join.empty() ? std::move(joiner).alone() : std::move(joiner).by_hand();
}

std::vector<std::string> addresses_of(const std::vector<std::string>& interfaces) {
  std::vector<std::string> addresses;
  for (const std::string& interface : interfaces) {
    const std::vector<std::string> own =
        interface.empty() ? std::vector<std::string>{} : os::own_addresses(interface);
    if (own.empty()) {
      throw InputError(
          fmt::format("--interface: {} has no interface {} that is up and has an address",
                      os::host_name(), text::quoted(interface)));
    }
    addresses.push_back(own.front());
  }
  return addresses;
}

}  // namespace tailrace::runner
