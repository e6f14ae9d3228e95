#include <fcntl.h>
#include <unistd.h>

#include <cstdio>
#include <tailrace/device.hpp>
#include <tailrace/group.hpp>
#include <tailrace/persistent.hpp>

#include "setting.hpp"

namespace manual {
namespace {

namespace persistent = tailrace::persistent;

double energy(const tailrace::Message& frame) { return static_cast<double>(frame[0].header.frame); }
tailrace::Message apply(std::span<const std::byte> /*gains*/, tailrace::Message message) {
  return message;
}

// NOLINTNEXTLINE(bugprone-macro-parentheses): it is a name
#define main(...) threshold_main(__VA_ARGS__)
#include "README.1.inc"
#undef main

#include "persistent.2.inc"

struct Card : tailrace::Device {
  void on_connect() override {
    card = open("card", O_RDONLY | O_CLOEXEC);
    const std::vector gains{1.0F};
    persistent::publish(node(), "gains", std::as_bytes(std::span(gains))).value();
  }
#include "live.2.inc"

  const std::size_t largest = 100;
  int card = -1;
  std::uint64_t next = 0;
};

namespace free_running {

constexpr std::uint32_t board = 2;
const int card = STDIN_FILENO;  // In a device it is always readable.
std::uint64_t reads = 0;

tailrace::Buffer read_hits() {
  if (++reads > 3) throw tailrace::InputError("the card has no more hits");
  return {};
}
std::uint64_t clock_of_last_read() { return reads; }
#include "overload.1.inc"

}  // namespace free_running

struct Mine : tailrace::Device {
#include "workers.2.inc"
#include "writing-devices.2.inc"
#include "writing-devices.3.inc"

  void on_drain() override {
    tailrace::Message plot = message_of(node(), {});
#include "writing-devices.4.inc"
  }
  void on_message(tailrace::Message /*message*/) override { ++counts[0]; }
  void obey(const tailrace::Message& command) { cut = energy(command); }
  static void write(const std::vector<int>& sums) { std::printf("counted %d\n", sums[0]); }

  double cut = option("cut", 5.0);
  tailrace::Message table;
  std::vector<int> counts{0};
};

struct Optioned : tailrace::Device {
#include "writing-devices.1.inc"

  bool produce() override {
    std::printf("board %u in mode %s\n", board, mode.c_str());
    return false;
  }
};

}  // namespace

int device(const std::string& name, char** argv) {
  if (name == "threshold") return threshold_main(1, argv);
  if (name == "calibrated") return tailrace::run<Calibrated>(1, argv);
  if (name == "hits") return tailrace::run<free_running::Hits>(1, argv);
  if (name == "card") return tailrace::run<Card>(1, argv);
  return name == "mine" ? tailrace::run<Mine>(1, argv) : tailrace::run<Optioned>(1, argv);
}

}  // namespace manual
