// A sink that counts messages by their number of parts.

#include <cstdio>
#include <map>
#include <tailrace/device.hpp>

struct Histogram : tailrace::Device {
  Histogram() { no_output(); }
  void on_message(tailrace::Message message) override { ++counts[message.size()]; }
  void on_drain() override {
    for (const auto& [parts, count] : counts) {
      std::printf("%s: %zu messages of %zu parts\n", name().c_str(), count, parts);
    }
  }
  std::map<std::size_t, std::size_t> counts;
};

int main(int argc, char** argv) { return tailrace::run<Histogram>(argc, argv); }
