// A source that vetoes its trigger while the chain behind it is full, and so loses no event that it
// has accepted. The trigger here is a clock; a real one would have a busy input to write to.

#include <cstdio>
#include <tailrace/device.hpp>

struct Triggered : tailrace::Device {
  void on_connect() override { announce({0}); }
  void on_busy(bool busy) override { veto = busy; }
  bool produce() override {
    if (accepted == events || !wait_until(period)) return false;
    if (veto) {
      ++vetoed;
    } else {
      send({{.frame = accepted++}, allocate(4096)});
    }
    return true;
  }
  void on_stop() override { std::printf("accepted %zu triggers\nvetoed %zu\n", accepted, vetoed); }

  std::size_t events = option<std::size_t>("events");
  std::chrono::nanoseconds period = option<std::chrono::nanoseconds>("period");
  std::size_t accepted = 0;
  std::size_t vetoed = 0;
  bool veto = false;
};

int main(int argc, char** argv) { return tailrace::run<Triggered>(argc, argv); }
