// Users' devices that exchange typed payloads. The first argument picks one.

#include <algorithm>
#include <cstdio>
#include <tailrace/tailrace.hpp>

namespace {

using Image = tailrace::Array<std::uint32_t, 2>;

struct Caption {
  std::string text;
};

}  // namespace

template <>
struct tailrace::Serialiser<Caption> {
  static std::size_t size(const Caption& caption) { return caption.text.size(); }
  static std::size_t write(const Caption& caption, std::span<std::byte> to) {
    return caption.text.copy(reinterpret_cast<char*>(to.data()), to.size());
  }
  static Caption read(std::span<const std::byte> from) {
    return {{reinterpret_cast<const char*>(from.data()), from.size()}};
  }
};

namespace {

/// Three frames, each an image and its caption.
struct Camera : tailrace::Device {
  bool produce() override {
    auto image = tailrace::make<Image>(node(), {30, 40}).value();
    std::ranges::fill(*image, frame);
    tailrace::Message message = tailrace::to_message({.frame = frame}, std::move(image));
    const Caption caption{"shot " + std::to_string(frame)};
    message.append(tailrace::serialise(node(), {.source = 1, .frame = frame}, caption).value());
    send(std::move(message));
    return ++frame < 3;
  }

  std::uint32_t frame = 0;
};

struct Viewer : tailrace::Device {
  void on_message(tailrace::Message message) override {
    const auto image = tailrace::read<Image>(message[0]);
    std::printf("%s: %zu pixels of %u\n", tailrace::deserialise<Caption>(message[1]).text.c_str(),
                image.size(), image(29, 39));
    std::fflush(stdout);
  }
};

}  // namespace

int main(int argc, char** argv) {
  const std::string kind = argc > 1 ? argv[1] : "";
  if (kind == "camera") return tailrace::run<Camera>(argc, argv);
  if (kind == "viewer") return tailrace::run<Viewer>(argc, argv);
  return 64;
}
