// A stream between two processes, with no runner. Start either first:
//
//   example-stream send & example-stream receive

#include <cstdio>
#include <cstring>
#include <string_view>
#include <tailrace/node.hpp>

using namespace std::chrono_literals;

namespace {

void send_blocks(tailrace::Node& node) {
  auto out = node.push("local://blocks");
  for (std::uint64_t frame = 0; frame < 1000; ++frame) {
    auto payload = node.allocate(1 << 20).value();  // In shared memory, and writable.
    std::memset(payload.bytes().data(), 42, payload.size());
    out.send({{.source = 3, .frame = frame}, std::move(payload)}).value();
  }
  out.close(10s).value();
}

void receive_blocks(tailrace::Node& node) {
  auto in = node.pull("local://blocks");
  std::size_t bytes = 0;
  auto message = in.receive();
  for (; message; message = in.receive()) bytes += message->payload_bytes();
  std::printf("%zu bytes, then %s\n", bytes, message.reason().c_str());
}

}  // namespace

int main(int argc, char** argv) {
  const std::string_view role = argc == 2 ? argv[1] : "";
  if (role != "send" && role != "receive") {
    std::fputs("usage: example-stream send|receive\n", stderr);
    return 2;
  }
  tailrace::Node node;
  role == "send" ? send_blocks(node) : receive_blocks(node);
}
