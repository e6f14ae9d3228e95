// Channels that no topology names. Each "board" opens one for a moment, to hand in its pedestal;
// the "collector" listens until it has heard from all, and closes its input from the handler.

#include <cstdio>
#include <optional>
#include <tailrace/device.hpp>

constexpr const char* address = "local://pedestals";

struct Board : tailrace::Device {
  Board() { no_output(); }
  bool produce() override {
    const tailrace::Output side = open_output(node().push(address));
    side.send({{.source = replica()}, allocate(4096)});
    side.close();
    return false;
  }
};

struct Collector : tailrace::Device {
  Collector() { no_output(); }
  void on_connect() override {
    side = open_input(node().pull(address, {.senders = boards}), [this](tailrace::Message message) {
      bytes += message.payload_bytes();
      if (++heard == boards) side->close();
    });
  }
  // An opened input does not keep a device running, so this does.
  bool produce() override { return side->is_open() && wait_until(std::chrono::milliseconds(10)); }
  void on_drain() override { std::printf("%u pedestals, %zu bytes\n", heard, bytes); }

  std::uint32_t boards = option<std::uint32_t>("boards");
  std::uint32_t heard = 0;
  std::size_t bytes = 0;
  std::optional<tailrace::Input> side;
};

int main(int argc, char** argv) {
  const bool collects = argc > 1 && std::string_view(argv[1]) == "collector";
  return collects ? tailrace::run<Collector>(argc, argv) : tailrace::run<Board>(argc, argv);
}
