// A server answers from callbacks while its own thread computes, and a client has several requests
// in flight.

#include <iostream>
#include <tailrace/async.hpp>
#include <vector>

#include "placement.hpp"

using tailrace::Message;
using tailrace::Result;

int main(int argc, char** argv) {
  const Placement placement(argc, argv);

  tailrace::Node server = placement.node();
  auto requests = server.pull(placement.address("requests"));
  auto replies = server.push(placement.address("replies"));
  const tailrace::Watch answering = on_message(requests, [&](Result<Message> request) {
    if (!request) return;
    (*request)[0].header.frame *= 10;
    async_send(replies, std::move(*request));
  });

  tailrace::Node client = placement.node();
  auto out = client.push(placement.address("requests"));
  auto in = client.pull(placement.address("replies"));
  std::vector<tailrace::Future<std::uint64_t>> answers;
  for (std::uint64_t frame = 1; frame <= 3; ++frame) {
    async_send(out, {{.frame = frame}, client.allocate(4096).value()});
    answers.push_back(async_receive(in).then(
        [](Result<Message> reply) { return reply.value()[0].header.frame; }));
  }

  // This thread is free: the engines do the rest.
  for (auto& answer : answers) std::cout << "answer " << answer.get().value() << '\n';

  auto unanswered = async_receive(in);
  unanswered.cancel();
  std::cout << "a fourth: " << unanswered.get().reason() << '\n';
}
