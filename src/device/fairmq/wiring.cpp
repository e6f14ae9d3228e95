#include "device/fairmq/wiring.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <optional>
#include <tailrace/error.hpp>

#include "device/fairmq/stand_in.hpp"
#include "os/text.hpp"

namespace tailrace::detail::fairmq {
namespace {

using zmq::Kind;

[[noreturn]] void reject(const ChannelConfig& channel, const SocketConfig& socket,
                         const std::string& why) {
  throw InputError(fmt::format("{}: channel {} {}", socket.place, text::quoted(channel.name), why));
}

bool is_among(const std::vector<std::string>& ports, const std::string& port) {
  return std::ranges::find(ports, port) != ports.end();
}

Kind kind_of(const ChannelConfig& channel, const SocketConfig& socket) {
  if (socket.transport == "shmem") {
    reject(channel, socket,
           "is on FairMQ's shmem transport, which only FairMQ can join; give it the transport "
           "zeromq at all of its ends, or move the whole chain with `tailrace import`");
  }
  if (socket.transport != "zeromq") {
    reject(channel, socket,
           "has the transport " + text::quoted(socket.transport) + ", and only zeromq is spoken");
  }
  const std::string type = socket.type == "xpub"   ? "pub"
                           : socket.type == "xsub" ? "sub"
                                                   : socket.type;
  const std::vector<std::string>& names = zmq::kind_names();
  if (type.empty()) reject(channel, socket, "has no type");
  if (!is_among(names, type)) {
    reject(channel, socket,
           "has the unknown type " + text::quoted(type) + text::suggestion(type, names));
  }
  return static_cast<Kind>(std::ranges::find(names, type) - names.begin());
}

class Wirer {
 public:
  Wirer(const Arguments& arguments, const Configured& device)
      : arguments_(arguments), device_(device) {}

  Wiring wire() {
    // Those that name their ports go first, and leave the usual ones to the rest.
    for (const bool by_name : {true, false}) {
      for (const ChannelConfig& channel : arguments_.channels) {
        for (std::size_t index = 0; index < channel.sockets.size(); ++index) {
          const std::optional<std::string> port = named_port(channel, index);
          if (port.has_value() != by_name || (port && port->empty())) continue;
          port ? attach_named(channel, channel.sockets[index], *port)
               : attach_usual(channel, channel.sockets[index]);
        }
      }
    }
    if (!device_.inputs.empty() && wiring_.inputs.empty()) {
      throw InputError("no channel leads to the device: it needs a pull or a sub channel");
    }
    for (const std::string& port : device_.outputs) {
      const auto found = senders_.find(port);
      if (found == senders_.end()) {
        warn("no channel leaves the port " + text::quoted(port) +
             ", so what is sent there is discarded");
      } else {
        wiring_.outputs.push_back(plan_for(port, found->second.address));
      }
    }
    return std::move(wiring_);
  }

 private:
  struct Outgoing {
    std::string channel;
    zmq::Address address;
  };

  std::optional<std::string> named_port(const ChannelConfig& channel, std::size_t index) const {
    if (arguments_.ports.contains(channel.name)) return arguments_.ports.at(channel.name);
    for (const std::string& port : {fmt::format("{}-{}", channel.name, index), channel.name}) {
      if (is_among(device_.inputs, port) || is_among(device_.outputs, port)) return port;
    }
    return std::nullopt;
  }

  void attach_named(const ChannelConfig& channel, const SocketConfig& socket,
                    const std::string& port) {
    const Kind kind = kind_of(channel, socket);
    const bool receives = kind != Kind::push && kind != Kind::pub && kind != Kind::req;
    const bool sends = kind != Kind::pull && kind != Kind::sub && kind != Kind::rep;
    if (receives && is_among(device_.inputs, port)) return attach(channel, socket, port, false);
    if (sends && is_among(device_.outputs, port)) return attach(channel, socket, port, true);
    reject(
        channel, socket,
        fmt::format("is a {}, and the device has no {} {}", socket.type,
                    sends == receives ? "port" : (sends ? "output" : "input"), text::quoted(port)));
  }

  void attach_usual(const ChannelConfig& channel, const SocketConfig& socket) {
    const Kind kind = kind_of(channel, socket);
    bool sends = kind == Kind::push || kind == Kind::pub;
    bool receives = kind == Kind::pull || kind == Kind::sub;
    if (kind == Kind::pair || kind == Kind::dealer) {
      const std::string name = text::lower_case(channel.name);
      sends = name.ends_with("out") || device_.inputs.empty();
      receives = name.ends_with("in") || device_.outputs.empty();
    }
    const std::vector<std::string>& ports = sends ? device_.outputs : device_.inputs;
    const std::string port = ports.size() == 1 ? ports.front() : (sends ? "out" : "in");
    if (sends != receives && is_among(ports, port)) return attach(channel, socket, port, sends);
    warn(
        fmt::format("the {} channel {} is left closed, since no port is meant for it; choose one "
                    "with --channel-port {}=PORT",
                    socket.type, text::quoted(channel.name), text::printable(channel.name)));
  }

  void attach(const ChannelConfig& channel, const SocketConfig& socket, const std::string& port,
              bool sends) {
    if (socket.endpoints.empty()) {
      reject(channel, socket, "has no address, and no controller can give it one here");
    }
    for (const zmq::Endpoint& endpoint : socket.endpoints) {
      if (const std::string why = endpoint.fault(); !why.empty()) {
        reject(channel, socket, "cannot be opened: " + why);
      }
    }
    zmq::Address address{.endpoints = socket.endpoints, .kind = kind_of(channel, socket)};
    address.drops = address.kind == Kind::pub;  // As in FairMQ, a monitor cannot stall the chain.
    if (!sends) {
      address.source =
          static_cast<std::uint32_t>(std::ranges::count(wiring_.inputs, port, &PortPlan::port));
      if (port == "in") wiring_.sources.push_back(address.source);
      return wiring_.inputs.push_back(plan_for(port, address));
    }
    const auto [entry, is_new] = senders_.try_emplace(port, Outgoing{channel.name, address});
    if (is_new) return;
    Outgoing& first = entry->second;
    if (first.channel != channel.name) {
      reject(channel, socket,
             fmt::format("would share the port {} with {}; give one another port with "
                         "--channel-port {}=PORT, or none by leaving PORT out",
                         text::quoted(port), text::quoted(first.channel),
                         text::printable(channel.name)));
    }
    if (first.address.kind != address.kind || address.kind == Kind::pair) {
      reject(channel, socket,
             fmt::format("has sockets that cannot share a port; name ports {0}-0, {0}-1 and so on",
                         text::printable(channel.name)));
    }
    first.address.endpoints.insert(first.address.endpoints.end(), socket.endpoints.begin(),
                                   socket.endpoints.end());
  }

  PortPlan plan_for(const std::string& port, const zmq::Address& address) {
    const bool publishes = address.kind == Kind::pub || address.kind == Kind::sub;
    return {.port = port,
            .address = address.spell(),
            .pattern = publishes ? Pattern::publish : Pattern::push,
            .channels = {{.device = outside_peers, .end = ends_++}}};
  }

  void warn(const std::string& text) {
    if (!is_among(wiring_.warnings, text)) wiring_.warnings.push_back(text);
  }

  const Arguments& arguments_;
  const Configured& device_;
  Wiring wiring_;
  std::map<std::string, Outgoing> senders_;
  std::uint32_t ends_ = 0;
};

}  // namespace

Wiring wire(const Arguments& arguments, const Configured& device) {
  return Wirer(arguments, device).wire();
}

}  // namespace tailrace::detail::fairmq
