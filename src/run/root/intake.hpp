#pragma once

#include <cstdint>
#include <string>

#include "run/root/census.hpp"

/// The counts of the live sources, for the report, `status` and the summary.
namespace tailrace::runner {

/// Adds them to a device's or a run's JSON object.
template <class Json>
void add_intake(Json& entry, const detail::IntakeCounters& counters) {
  for (const auto& [name, counter] : detail::intake_counters) {
    entry["datagrams"][name] = (counters.*counter).get();
  }
}

/// Over all replicas.
detail::IntakeCounters total_intake(const Census& census);

/// As in "datagrams: 900 received, 2 repeated\n", or "" if all are 0.
std::string intake_line(const detail::IntakeCounters& counters);

/// The same, from what add_intake() has put in an object.
template <class Json>
std::string intake_line_from(const Json& entry) {
  detail::IntakeCounters counters{};
  for (const auto& [name, counter] : detail::intake_counters) {
    (counters.*counter).set(entry.value("datagrams", Json::object()).value(name, std::uint64_t{0}));
  }
  return intake_line(counters);
}

}  // namespace tailrace::runner
