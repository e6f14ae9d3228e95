// A source. Each replica stands for one board, whose samples are all equal to the frame id.

#include <algorithm>
#include <tailrace/device.hpp>

struct Digitiser : tailrace::Device {
  void on_connect() override {
    announce({replica()});
    frame = resume_frame();
  }
  bool produce() override {
    if (frame >= frames) return false;
    tailrace::Buffer samples = allocate(size.bytes);
    std::ranges::fill(samples.bytes(), static_cast<std::byte>(frame));
    send({{.source = replica(), .frame = frame++}, std::move(samples)});
    return true;
  }
  std::uint64_t frames = option<std::uint64_t>("frames");
  tailrace::Size size = option("size", tailrace::Size{4096});
  std::uint64_t frame = 0;
};

int main(int argc, char** argv) { return tailrace::run<Digitiser>(argc, argv); }
