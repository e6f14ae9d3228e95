// The device after the udp-source, in a process of its own.

#include <tailrace/device.hpp>

#include "udp/datagram.hpp"

namespace {

struct Sink : tailrace::Device {
  Sink() { no_output(); }
  void on_message(tailrace::Message message) override { tally.add(message[0].payload.view()); }
  void on_stop() override { tally.print(); }

  bench::Tally tally{option<bool>("timed")};
};

}  // namespace

int main(int argc, char** argv) { return tailrace::run<Sink>(argc, argv); }
