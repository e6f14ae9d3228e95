#include "run/root/intake.hpp"

#include <fmt/core.h>

namespace tailrace::runner {

detail::IntakeCounters total_intake(const Census& census) {
  detail::IntakeCounters total{};
  for (const auto& [id, replica] : census.records()) {
    for (const auto& [name, counter] : detail::intake_counters) {
      (total.*counter).add((replica.counters.intake.*counter).get());
    }
  }
  return total;
}

std::string intake_line(const detail::IntakeCounters& counters) {
  std::string line;
  for (const auto& [name, counter] : detail::intake_counters) {
    if ((counters.*counter).get() == 0) continue;
    line += fmt::format(
        "{} {} {}", line.empty() ? "datagrams:" : ",", (counters.*counter).get(),
        counter == &detail::IntakeCounters::kernel_drops ? "dropped by the kernel" : name);
  }
  return line.empty() ? line : line + "\n";
}

}  // namespace tailrace::runner
