// One node, which takes a command on each line and answers with a line.
// Arguments: its name, its memory, its heartbeat in milliseconds, and any of "heap" and "encrypt".

#include <sys/prctl.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <iostream>
#include <map>
#include <sstream>
#include <tailrace/node.hpp>

namespace {

using namespace tailrace;

/// Calls `visit(offset, word)` for words that depend on the frame and on where they are.
template <class Visit>
void for_each_mark(std::uint64_t frame, std::size_t size, Visit visit) {
  const std::size_t stride = std::max<std::size_t>(1021, size / 4096);
  for (std::size_t at = 0; at + 16 <= size; at += stride)
    visit(at, (frame + 1) * 0x9e3779b97f4a7c15U + at);
  if (size >= 8) visit(size - 8, ~frame);
}

class Peer {
 public:
  explicit Peer(const NodeOptions& options) : node_(options) {}

  std::string obey(std::istream& words) {
    std::string verb;
    std::string address;
    std::uint64_t first = 0;
    std::uint64_t count = 0;
    std::size_t size = 0;
    words >> verb >> address >> first >> count >> size;
    if (verb == "push" || verb == "publish") {
      senders_.insert_or_assign(address,
                                verb == "push" ? node_.push(address) : node_.publish(address));
    } else if (verb == "pull" || verb == "subscribe") {
      receivers_.insert_or_assign(address,
                                  verb == "pull" ? node_.pull(address) : node_.subscribe(address));
    } else if (verb == "await") {
      senders_.at(address).wait_for_receivers(first).value();
    } else if (verb == "send") {
      for (; count != 0; --count) send(senders_.at(address), first++, size);
    } else if (verb == "expect") {
      for (; count != 0; --count) expect(receivers_.at(address), first++, size);
    } else if (verb == "next") {
      Result<Message> message = receivers_.at(address).receive();
      return message ? std::to_string((*message)[0].header.frame) : message.reason();
    } else if (verb == "close") {
      senders_.at(address).close(Deadline::never()).value();
    } else if (verb == "stats") {
      return describe(senders_.at(address).stats());
    } else if (verb == "fork") {
      // The child outlives this process, until the test closes its input.
      if (char letter = 0; ::fork() == 0)
        ::_exit(static_cast<int>(::read(STDIN_FILENO, &letter, 1)));
    } else {
      return "no such command";
    }
    return "ok";
  }

 private:
  void send(Sender& out, std::uint64_t frame, std::size_t size) {
    Buffer payload = node_.allocate(size).value();
    for_each_mark(frame, size, [&](std::size_t at, std::uint64_t word) {
      std::memcpy(&payload.bytes()[at], &word, sizeof word);
    });
    out.send({{.frame = frame}, std::move(payload)}).value();
  }

  static void expect(Receiver& in, std::uint64_t frame, std::size_t size) {
    const Message message = in.receive().value();
    const auto bytes = message[0].payload.view();
    if (message[0].header.frame != frame || bytes.size() != size) {
      throw Error("frame " + std::to_string(message[0].header.frame) + " came in place of " +
                  std::to_string(frame));
    }
    for_each_mark(frame, size, [&](std::size_t at, std::uint64_t word) {
      if (std::memcmp(&bytes[at], &word, sizeof word) != 0)
        throw Error("frame " + std::to_string(frame) + " is damaged");
    });
  }

  std::string describe(const SenderStats& stats) const {
    std::ostringstream text;
    text << "receivers=" << stats.receivers << " queued=" << stats.queued << " lost=" << stats.lost
         << " allocated=" << node_.stats().bytes_allocated
         << " copied=" << node_.stats().bytes_copied;
    return text.str();
  }

  Node node_;
  std::map<std::string, Sender> senders_;
  std::map<std::string, Receiver> receivers_;
};

}  // namespace

int main(int argc, char** argv) {
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  const std::vector<std::string> words(argv, argv + argc);
  const auto has = [&](const char* word) {
    return std::count(words.begin(), words.end(), word) != 0;
  };
  Peer peer({.name = words.at(1),
             .memory = std::stoull(words.at(2)),
             .pool = has("heap") ? Memory::heap : Memory::shared,
             .network = {.encrypt = has("encrypt"),
                         .heartbeat = std::chrono::milliseconds(std::stoi(words.at(3)))}});
  for (std::string line; std::getline(std::cin, line);) {
    try {
      std::istringstream command(line);
      std::cout << peer.obey(command) << '\n' << std::flush;
    } catch (const std::exception& error) {
      std::cout << error.what() << '\n' << std::flush;
    }
  }
}
