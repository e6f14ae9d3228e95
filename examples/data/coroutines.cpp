// A receive, process and send loop as a coroutine. The processing goes to an idle core.

#include <algorithm>
#include <iostream>
#include <tailrace/async.hpp>

#include "placement.hpp"

tailrace::Future<int> brighten(tailrace::Node& node, tailrace::Receiver in, tailrace::Sender out) {
  for (int count = 0;; ++count) {
    auto message = co_await async_receive(in);
    if (message.status() == tailrace::Status::end_of_stream) co_return count;
    const auto process = [&] {
      for (std::byte& pixel : message.value()[0].payload.bytes()) pixel <<= 1U;
    };
    (co_await offload(node, process)).value();
    (co_await async_send(out, std::move(*message))).value();
  }
}

int main(int argc, char** argv) {
  const Placement placement(argc, argv);
  const std::string raw = placement.address("raw");
  const std::string bright = placement.address("bright");

  tailrace::Node stage = placement.node();
  auto brightened = brighten(stage, stage.pull(raw), stage.push(bright));

  tailrace::Node node = placement.node();
  auto out = node.push(raw);
  auto in = node.pull(bright);
  for (std::uint8_t shade = 1; shade <= 3; ++shade) {
    auto image = node.allocate(1 << 16).value();
    std::ranges::fill(image.bytes(), std::byte{shade});
    out.send({{.frame = shade}, std::move(image)}).value();
    const auto result = in.receive().value();
    std::cout << "shade " << std::to_integer<int>(result[0].payload.view()[0]) << '\n';
  }
  out.close(std::chrono::seconds(10)).value();
  std::cout << brightened.get().value() << " images\n";
}
