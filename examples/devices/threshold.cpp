// A processor that builds its own frames, and sorts them onto two ports without copying them.

#include <tailrace/device.hpp>

struct Threshold : tailrace::Device {
  Threshold() { build_frames(); }
  void on_message(tailrace::Message frame) override {
    double sum = 0;
    for (const tailrace::Part& part : frame) {
      for (const std::byte sample : part.payload.view()) sum += std::to_integer<int>(sample);
    }
    const bool keep = sum > cut * static_cast<double>(frame.payload_bytes());
    keep ? send(std::move(frame)) : rejected.send(std::move(frame));
  }
  double cut = option("cut", 5.0);
  tailrace::Output rejected = output("rejected");
};

int main(int argc, char** argv) { return tailrace::run<Threshold>(argc, argv); }
