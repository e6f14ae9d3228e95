#pragma once

// The watch's figures as JSON. docs/monitoring.md lists the keys.

#include <nlohmann/json_fwd.hpp>
#include <string>

#include "run/watch/watch.hpp"

namespace tailrace::runner {

/// Both add to a document whose "devices" have an entry for each replica, in the census's order.
void add_to_status(nlohmann::ordered_json& status, const Watch& watch);
void add_to_report(nlohmann::ordered_json& report, const Watch& watch);

/// The few figures that the page plots, as of now.
std::string history_point(const Watch& watch, const Watch::Recent& recent, std::uint64_t number);
/// The console's latest lines.
std::string log_json(const Console& console);

}  // namespace tailrace::runner
