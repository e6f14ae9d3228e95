#include "run/status.hpp"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "os/domain.hpp"
#include "os/socket.hpp"
#include "os/text.hpp"
#include "run/columns.hpp"

namespace tailrace::runner {
namespace {

using Json = nlohmann::ordered_json;

Json ask(const os::DomainDirectory& directory) {
  constexpr int patience_ms = 5000;
  const std::string domain = text::quoted(directory.name());
  const os::Fd socket = directory.connect(status_entry);
  if (!socket) {
    throw InputError(fmt::format("there is no run in the domain {} (looked in {})", domain,
                                 text::quoted(directory.path())));
  }
  std::string answer;
  os::Packet packet;
  for (os::Io result = os::Io::again; result == os::Io::again || result == os::Io::done;) {
    if (!os::wait_for(socket, false, patience_ms)) {
      throw Error(
          fmt::format("the run in the domain {} has not answered for {} s; it may be paused",
                      domain, patience_ms / 1000));
    }
    result = os::receive_packet(socket, packet);
    if (result == os::Io::done) {
      answer.append(reinterpret_cast<const char*>(packet.bytes.data()), packet.bytes.size());
    }
  }
  Json status = Json::parse(answer, nullptr, false);
  if (!status.is_object()) throw InputError("the run in the domain " + domain + " has just ended");
  return status;
}

std::string table(const Json& status) {
  Rows rows{{"device", "state", "host", "pid", "in", "out", "held", "lent", "sockets", "restarts"}};
  for (const Json& device : status.at("devices")) {
    const auto word = [&](const char* key) {
      return text::printable(device.at(key).get<std::string>());
    };
    const auto number = [&](const char* key) {
      return device.at(key).is_number() ? device.at(key).dump() : "-";
    };
    const auto size = [&](const char* key) {
      return text::bytes(device.at(key).get<std::uint64_t>());
    };
    rows.push_back({word("name"), word("state"), word("host"), number("pid"), number("messages_in"),
                    number("messages_out"), size("bytes_held"), size("bytes_lent"),
                    number("sockets"), number("restarts")});
  }
  return in_columns(rows, 3);
}

}  // namespace

std::string status_json(const std::string& domain, const Replicas& replicas) {
  const std::string host = os::host_name();
  Json status;
  status["domain"] = domain;
  status["pid"] = os::own_process_id();
  for (const Replica& replica : replicas) {
    const std::optional<int> pid = replica.process_id();
    status["devices"].push_back({{"name", replica.name()},
                                 {"pid", pid ? Json(*pid) : Json()},
                                 {"host", host},
                                 {"state", replica.state()},
                                 {"bytes_held", replica.usage().bytes_held},
                                 {"bytes_lent", replica.usage().bytes_lent},
                                 {"sockets", pid ? os::count_sockets(*pid) : 0},
                                 {"messages_in", replica.counters().messages_in.get()},
                                 {"messages_out", replica.counters().messages_out.get()},
                                 {"restarts", replica.restarts()}});
  }
  return status.dump(-1, ' ', false, Json::error_handler_t::replace);
}

std::string fetch_status(const std::string& domain, bool json) {
  const Json status = ask(os::DomainDirectory(domain));
  return json ? status.dump(2) + "\n" : table(status);
}

}  // namespace tailrace::runner
