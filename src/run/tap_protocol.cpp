#include "run/tap_protocol.hpp"

#include "message/sieve.hpp"

namespace tailrace::runner {

nlohmann::json to_packet(const TapRequest& request) {
  const detail::TapPlan& plan = request.plan;
  return {{"version", detail::line_version},
          {"target", request.target},
          {"sources", plan.filter.sources},
          {"kinds", plan.filter.kinds},
          {"every", plan.filter.every},
          {"count", plan.count},
          {"whole", plan.whole},
          {"first_bytes", plan.first_bytes}};
}

TapRequest tap_request_of(const nlohmann::json& packet) {
  TapRequest request;
  detail::TapPlan& plan = request.plan;
  try {
    if (packet.at("version") != detail::line_version) {
      throw Error("the run comes from another version of Tailrace; tap it with that one");
    }
    packet.at("target").get_to(request.target);
    packet.at("sources").get_to(plan.filter.sources);
    packet.at("kinds").get_to(plan.filter.kinds);
    packet.at("every").get_to(plan.filter.every);
    packet.at("count").get_to(plan.count);
    packet.at("whole").get_to(plan.whole);
    packet.at("first_bytes").get_to(plan.first_bytes);
  } catch (const nlohmann::json::exception&) {
    throw Error("the request for a tap is malformed");
  }
  if (const std::string fault = detail::filter_fault(plan.filter); !fault.empty())
    throw Error(fault);
  return request;
}

void send_json(const os::Fd& socket, const nlohmann::json& packet) {
  const std::string text = packet.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
  os::send_packet(socket, std::as_bytes(std::span(text)));
}

os::Io receive_json(const os::Fd& socket, nlohmann::json& packet) {
  os::Packet raw;
  const os::Io result = os::receive_packet(socket, raw);
  if (result == os::Io::again) return result;
  const auto* text = reinterpret_cast<const char*>(raw.bytes.data());
  packet = nlohmann::json::parse(std::string_view(text, raw.bytes.size()), nullptr, false);
  return result == os::Io::done && packet.is_object() ? os::Io::done : os::Io::hung_up;
}

}  // namespace tailrace::runner
