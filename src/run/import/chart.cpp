#include "run/import/chart.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

#include "os/text.hpp"

namespace tailrace::runner {
namespace {

using detail::fairmq::DeviceConfig;
using detail::fairmq::SocketConfig;

/// One address of one socket.
struct Plug {
  Chart::End end;
  const SocketConfig* socket = nullptr;
  const detail::zmq::Endpoint* endpoint = nullptr;
  std::string host{};  ///< "*" for every interface, and "" unless it is TCP's.
  std::string spot{};  ///< What is left of the address.
  bool matched = false;

  bool is(std::string_view type) const {
    return socket->type == type || socket->type == "x" + std::string(type);
  }
  bool sends() const { return socket->type == "push" || is("pub"); }
  bool receives() const { return socket->type == "pull" || is("sub"); }
};

void split_address(Plug& plug) {
  constexpr std::string_view tcp = "tcp://";
  const std::string& address = plug.endpoint->text;
  const std::size_t colon = address.rfind(':');
  plug.spot = address;
  if (!address.starts_with(tcp) || colon < tcp.size()) return;
  plug.spot = address.substr(colon);
  plug.host = text::lower_case(address.substr(tcp.size(), colon - tcp.size()));
  if (plug.host == "0.0.0.0" || plug.host == "[::]") plug.host = "*";
  if (plug.host == "127.0.0.1" || plug.host == "[::1]" || plug.host == "lo")
    plug.host = "localhost";
}

class Draughtsman {
 public:
  explicit Draughtsman(const std::vector<DeviceConfig>& devices)
      : devices_(devices), downstream_(devices.size()) {}

  Chart draw() {
    for (std::size_t device = 0; device < devices_.size(); ++device) {
      for (std::size_t channel = 0; channel < devices_[device].channels.size(); ++channel) {
        for (const SocketConfig& socket : devices_[device].channels[channel].sockets) {
          add_plugs({device, channel}, socket);
        }
      }
    }
    for (Plug& plug : plugs_) {
      if (plug.endpoint->binds) bound_[plug.spot].push_back(&plug);
    }
    for (Plug& plug : plugs_) {
      if (!plug.endpoint->binds) connect(plug);
    }
    // In the order of their senders, so that it is the way back that closes a cycle.
    std::ranges::stable_sort(pairs_, {}, [](const auto& pair) { return pair.first->end; });
    for (const auto& [from, to] : pairs_) add_arrow(*from, *to);
    for (const Plug& plug : plugs_) {
      if (plug.matched) continue;
      note(plug, fmt::format("is left out: nothing in this file {} {}. A {} device reaches a peer "
                             "on the zeromq transport",
                             plug.endpoint->binds ? "connects to" : "binds",
                             text::printable(plug.endpoint->text),
                             plug.sends() ? "zmq-sink" : "zmq-source"));
    }
    return std::move(chart_);
  }

 private:
  std::string name_of(Chart::End end) const {
    const DeviceConfig& device = devices_[end.device];
    return fmt::format("channel {} of {}", text::quoted(device.channels[end.channel].name),
                       text::quoted(device.id));
  }

  void note(const Plug& plug, const std::string& what) {
    const std::string text = name_of(plug.end) + " " + what;
    if (noted_.insert(text).second)
      chart_.notes.push_back({plug.end.device, plug.socket->place, text});
  }

  void add_plugs(Chart::End end, const SocketConfig& socket) {
    Plug plug{end, &socket};
    const std::string& type = socket.type;
    if (type == "req" || type == "rep" || type == "dealer" || type == "router") {
      note(plug, fmt::format("is left out: a topology has no {} channels. Open a {} in the program",
                             type, type == "req" || type == "dealer" ? "Requester" : "Replier"));
    } else if (type == "pair") {
      note(plug,
           "is left out: a pair does not say which way its data goes. Add a [[channel]], or "
           "call open_pair() in the program");
    } else if (!plug.sends() && !plug.receives()) {
      note(plug, type.empty() ? "is left out: it has no type"
                              : "is left out: it has the unknown type " + text::quoted(type));
    } else if (socket.endpoints.empty()) {
      note(plug, "is left out: it has no address, so its other end is not known");
    } else {
      for (const detail::zmq::Endpoint& endpoint : socket.endpoints) {
        // Clones from `numSockets` add nothing, and each would be matched against every other.
        if (!plugged_.emplace(end, type, socket.transport, endpoint.text, endpoint.binds).second)
          continue;
        plug.endpoint = &endpoint;
        split_address(plugs_.emplace_back(plug));
      }
    }
  }

  void connect(Plug& caller) {
    std::vector<Plug*> found;
    // The very host that it names, before a socket that may be on any.
    for (const std::string& host : {caller.host, std::string("*")}) {
      if (!found.empty()) break;
      for (Plug* bound : bound_[caller.spot]) {
        if (bound->host == host) found.push_back(bound);
      }
    }
    if (found.empty()) return;
    caller.matched = true;
    for (Plug* bound : found) bound->matched = true;
    const Plug& bound = *found.front();
    const Plug& from = caller.sends() ? caller : bound;
    const Plug& to = caller.sends() ? bound : caller;
    if (std::ranges::any_of(found, [&](const Plug* other) { return other->end != bound.end; })) {
      note(caller,
           fmt::format("is left out: {} sockets bind {}, and the file does not say on which hosts",
                       found.size(), text::printable(caller.endpoint->text)));
    } else if (!from.sends() || !to.receives() || from.is("pub") != to.is("sub")) {
      note(caller, fmt::format("is left out: it is a {}, and cannot talk to {}, a {}",
                               caller.socket->type, name_of(bound.end), bound.socket->type));
    } else {
      pairs_.emplace_back(&from, &to);
    }
  }

  bool feeds(std::size_t upstream, std::size_t device) const {
    std::set<std::size_t> reached{upstream};
    for (std::vector<std::size_t> open{upstream}; !open.empty();) {
      const std::size_t next = open.back();
      open.pop_back();
      for (const std::size_t after : downstream_[next]) {
        if (reached.insert(after).second) open.push_back(after);
      }
    }
    return reached.contains(device);
  }

  void add_arrow(const Plug& from, const Plug& to) {
    const auto [first, is_new] = drawn_.try_emplace({from.end, to.end}, from.socket, to.socket);
    if (first->second != std::pair(from.socket, to.socket)) {
      note(from, fmt::format("has parallel ways to {}, which become one", name_of(to.end)));
    }
    if (!is_new) return;
    if (feeds(to.end.device, from.end.device)) {
      return note(from,
                  fmt::format("is left out: its way to {} closes a cycle, which could never drain",
                              name_of(to.end)));
    }
    downstream_[from.end.device].insert(to.end.device);
    chart_.arrows.push_back({from.end, to.end, from.is("pub")});
    if (from.is("pub") &&
        published_.try_emplace(from.end, from.socket).first->second != from.socket) {
      note(from,
           "publishes on several sockets, which become one port that all their subscribers hear");
    }
    if (from.socket->transport == "shmem" || to.socket->transport == "shmem") {
      note(from, "was on FairMQ's shmem transport, and becomes a local channel");
    }
  }

  const std::vector<DeviceConfig>& devices_;
  Chart chart_;
  std::vector<Plug> plugs_;
  std::map<std::string, std::vector<Plug*>> bound_;
  std::vector<std::pair<const Plug*, const Plug*>> pairs_;
  std::vector<std::set<std::size_t>> downstream_;
  std::set<std::tuple<Chart::End, std::string, std::string, std::string, bool>> plugged_;
  /// With the first sockets that did so.
  std::map<std::pair<Chart::End, Chart::End>, std::pair<const SocketConfig*, const SocketConfig*>>
      drawn_;
  std::map<Chart::End, const SocketConfig*> published_;
  std::set<std::string> noted_;
};

}  // namespace

Chart draw_chart(const std::vector<DeviceConfig>& devices) { return Draughtsman(devices).draw(); }

}  // namespace tailrace::runner
