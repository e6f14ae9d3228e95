// Three threads each read a board, and a fourth builds their frames. Board 2 misses frame 1.

#include <cstdio>
#include <tailrace/tailrace.hpp>
#include <thread>

namespace {

void read_board(tailrace::Node& node, std::uint32_t board) {
  auto out = node.push("inproc://fragments");
  for (std::uint64_t frame = 0; frame < 3; ++frame) {
    if (board == 2 && frame == 1) continue;
    out.send({{.source = board, .frame = frame}, node.allocate(8192).value()}).value();
  }
}

}  // namespace

int main() {
  tailrace::Node node({.pool = tailrace::Memory::heap});
  tailrace::FrameBuilder builder(node.pull("inproc://fragments", {.senders = 3}),
                                 {.sources = {0, 1, 2}});
  std::vector<std::jthread> boards;
  boards.reserve(3);
  for (std::uint32_t board = 0; board < 3; ++board) {
    boards.emplace_back(read_board, std::ref(node), board);
  }
  while (auto frame = builder.receive()) {
    std::printf("frame %llu: %zu bytes", static_cast<unsigned long long>((*frame)[0].header.frame),
                frame->payload_bytes());
    for (const std::uint32_t source : frame->missing_sources()) std::printf(", lacks %u", source);
    std::puts("");
  }
}
