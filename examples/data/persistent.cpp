// A calibration that outlives its publisher, and is replaced while a reader is using it.

#include <algorithm>
#include <cstdio>
#include <tailrace/persistent.hpp>

#include "placement.hpp"

namespace persistent = tailrace::persistent;

namespace {

/// Publishes a gain for each of 4,096 channels, from a node that is gone when this returns.
void calibrate(const Placement& placement, int gain) {
  tailrace::Node node = placement.node();
  const auto fill = [&](std::span<std::byte> gains) {
    std::ranges::fill(gains, static_cast<std::byte>(gain));
  };
  persistent::publish(node, "gains", 4096, fill).value();
}

void show(const char* who, const persistent::Snapshot& gains) {
  std::printf("%s: version %d, gain %d\n", who, static_cast<int>(gains.version()),
              static_cast<int>(gains.view()[0]));
}

}  // namespace

int main(int argc, char** argv) {
  const Placement placement(argc, argv);
  const tailrace::Node bystander = placement.node();  // Any node keeps the data alive.
  calibrate(placement, 7);

  tailrace::Node reader = placement.node();
  const persistent::Snapshot first = persistent::get(reader, "gains").value();
  show("a late reader", first);

  calibrate(placement, 9);
  show("the update", persistent::get_newer(reader, "gains", first.version()).value());
  if (first.superseded()) show("still readable", first);

  for (const persistent::Entry& entry : persistent::list(reader).value()) {
    std::printf("listed: %s, %zu bytes\n", entry.name.c_str(), entry.size);
  }
  persistent::remove(reader, "gains").value();
  std::printf("after removal: %zu listed\n", persistent::list(reader).value().size());
}
