#pragma once

// What `tailrace tap` and a supervisor say to each other. Each packet is one JSON object.
//
//   tap                                  supervisor
//   {"version", "target", ...}      ->   once the devices are configured, orders the tap
//                                   <-   {"address", "port", "replicas"}, or {"error"}
//   ... samples flow from the devices to the tap, at that address ...
//   {}                              ->   withdraws the tap, as it does when the devices have ended
//                                   <-   {"missed"}, and a hang-up
//
// A hang-up from the tap withdraws it too.

#include <nlohmann/json.hpp>
#include <string_view>

#include "cluster/protocol.hpp"
#include "os/fd.hpp"
#include "os/socket.hpp"

namespace tailrace::runner {

/// The supervisor's socket for taps, in its domain's directory.
inline constexpr std::string_view tap_entry = "supervisor-taps";

struct TapRequest {
  std::string target;    ///< As the user gave it.
  detail::TapPlan plan;  ///< Without its port, address and slot, which the supervisor fills in.
};

nlohmann::json to_packet(const TapRequest& request);
/// Throws Error if it is malformed, or of another version.
TapRequest tap_request_of(const nlohmann::json& packet);

/// Neither blocks. So few packets are sent that there is always room for them.
void send_json(const os::Fd& socket, const nlohmann::json& packet);
/// Anything but a JSON object counts as a hang-up.
os::Io receive_json(const os::Fd& socket, nlohmann::json& packet);

}  // namespace tailrace::runner
