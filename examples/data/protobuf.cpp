// A serialiser of your own: every Protocol Buffers message, written straight into the pool.

#include <climits>
#include <concepts>
#include <cstdio>
#include <tailrace/serialiser.hpp>

#include "placement.hpp"
#include "protobuf_run.pb.h"

template <std::derived_from<google::protobuf::MessageLite> T>
struct tailrace::Serialiser<T> {
  static std::size_t size(const T& value) { return value.ByteSizeLong(); }

  static std::size_t write(const T& value, std::span<std::byte> to) {
    if (to.size() > INT_MAX || !value.SerializeToArray(to.data(), static_cast<int>(to.size()))) {
      throw Error("cannot serialise a " + value.GetTypeName());
    }
    return to.size();
  }

  static T read(std::span<const std::byte> from) {
    T value;
    if (from.size() > INT_MAX ||
        !value.ParseFromArray(from.data(), static_cast<int>(from.size()))) {
      throw Error("cannot parse a " + value.GetTypeName());
    }
    return value;
  }
};

int main(int argc, char** argv) {
  const Placement placement(argc, argv);
  tailrace::Node node = placement.node();
  tailrace::Node other = placement.node();
  tailrace::Sender out = node.push(placement.address("runs"));
  tailrace::Receiver in = other.pull(placement.address("runs"));

  demo::Run run;
  run.set_number(529);
  run.set_beam("Pb-Pb");
  for (int channel = 0; channel < 256; ++channel) run.add_thresholds(1.5F);
  tailrace::send(node, out, {.frame = 7}, run).value();
  tailrace::send(node, out, {.frame = 8}, 2.5).value();  // A plain value needs no serialiser.

  const auto [header, got] = tailrace::receive<demo::Run>(in).value();
  std::printf("frame %lu: run %u, %s, %d thresholds\n", header.frame, got.number(),
              got.beam().c_str(), got.thresholds_size());
  try {
    tailrace::receive<demo::Run>(in).value();
  } catch (const tailrace::UnreadableMessage& error) {
    std::printf("%s\nit is %.1f\n", error.what(), tailrace::deserialise<double>(error.message()));
  }
  std::printf("bytes copied: %lu\n", node.stats().bytes_copied);
}
