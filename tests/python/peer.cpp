// The C++ side of the Python tests. The first argument picks what it is.

#include <complex>
#include <cstdio>
#include <numeric>
#include <tailrace/reorg.hpp>
#include <tailrace/tailrace.hpp>

namespace physics {
struct Track {
  std::uint8_t charge;
  double pt;
};
}  // namespace physics

namespace {

using Image = tailrace::Array<std::uint32_t, 2>;
using Cube = tailrace::Array<std::complex<float>, 3>;
constexpr std::uint32_t side = 4096;

/// One image of 64 MiB, whose pixels count up.
struct Camera : tailrace::Device {
  bool produce() override {
    auto image = tailrace::make<Image>(node(), {side, side}).value();
    std::uint32_t* const pixels = image->data();
    for (std::uint32_t i = 0; i < side * side; ++i) pixels[i] = i;
    send(tailrace::to_message({}, std::move(image)));
    return false;
  }
};

struct Checker : tailrace::Device {
  void on_message(tailrace::Message message) override {
    const auto image = tailrace::read<Image>(message);
    const std::uint32_t* const pixels = image.data();
    std::size_t doubled = 0;
    for (std::uint32_t i = 0; i < side * side; ++i) doubled += pixels[i] == 2 * i ? 1 : 0;
    std::printf("%zu of %zu pixels are doubled\n", doubled, image.size());
    std::fflush(stdout);
  }
};

/// Answers a cube, a span of tracks and a number with three of its own.
void answer_typed() {
  tailrace::Node node;
  tailrace::Receiver in = node.pull("local://there");
  tailrace::Sender out = node.push("local://back");
  const tailrace::Message asked = in.receive().value();
  const auto cube = tailrace::read<Cube>(asked[0]);
  const auto tracks = tailrace::read<physics::Track[]>(asked[1]);
  const double scale = tailrace::read<double>(asked[2]);

  auto turned =
      tailrace::make<Cube>(node, {cube.extent(2), cube.extent(1), cube.extent(0)}).value();
  std::copy(cube.begin(), cube.end(), turned->begin());
  auto last = tailrace::make<physics::Track>(node).value();
  *last = {tracks.back().charge, tracks.back().pt * scale};
  auto counts = tailrace::make<std::int16_t[]>(node, tracks.size()).value();
  std::iota(counts->begin(), counts->end(), std::int16_t{-1});
  tailrace::Message answer = tailrace::to_message({}, std::move(turned));
  answer.append(tailrace::to_message({}, std::move(last)));
  answer.append(tailrace::to_message({}, std::move(counts)));
  out.send(std::move(answer)).value();
  out.close(tailrace::Deadline::never()).value();
}

/// A rank among Python's: it adds to a sum, and sends one transfer of a reorg.
void take_part() {
  tailrace::Node node;
  auto world = tailrace::Group::world(node);
  double total = 0;
  world.all_reduce(0.5, total, tailrace::Op::sum).value();
  const tailrace::Distribution whole({tailrace::Dimension{4}});
  tailrace::Reorg<float> reorg(world, "mixed", whole, whole,
                               {.sending = {.ranks = {1}}, .receiving = {.ranks = {0}}});
  reorg.connect().value();
  auto buffer = reorg.get(tailrace::Side::sending).value();
  std::iota(buffer.data(), buffer.data() + 4, static_cast<float>(total));
  reorg.put(std::move(buffer)).value();
  reorg.disconnect().value();
}

}  // namespace

int main(int argc, char** argv) {
  const std::string kind = argc > 1 ? argv[1] : "";
  if (kind == "camera") return tailrace::run<Camera>(argc, argv);
  if (kind == "checker") return tailrace::run<Checker>(argc, argv);
  if (kind != "typed" && kind != "rank") return 64;
  kind == "typed" ? answer_typed() : take_part();
  return 0;
}
