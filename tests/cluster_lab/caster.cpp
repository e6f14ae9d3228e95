// One end of a multicast. Arguments: GROUP ADDRESS KEY RUN RANK [encrypt]. For each line "NAME
// SIZE" of its input it sends a message, and it prints the same line for each that it receives.

#include <poll.h>
#include <unistd.h>

#include <array>
#include <iostream>
#include <tailrace/error.hpp>

#include "cluster/multicast.hpp"
#include "os/events.hpp"

namespace {

using tailrace::detail::Multicast;

/// A line, and as many bytes as it says.
std::string message_for(const std::string& line) {
  const std::size_t size = std::stoul(line.substr(line.find(' ')));
  std::string filling;
  for (char letter = 0; filling.size() < 251; ++letter) filling += letter;
  while (filling.size() < size) filling += filling;
  return line + '\n' + filling.substr(0, size);
}

void serve(Multicast& multicast) {
  const tailrace::os::EventSet events;
  events.watch(multicast.descriptor());
  std::array<pollfd, 2> watched{
      {{STDIN_FILENO, POLLIN, 0}, {events.descriptor().get(), POLLIN, 0}}};
  std::cout << "joined\n" << std::flush;
  std::string line;
  while (::poll(watched.data(), watched.size(), -1) >= 0) {
    if (watched[0].revents != 0) {
      char letter = 0;
      while (::read(STDIN_FILENO, &letter, 1) == 1 && letter != '\n') line += letter;
      if (letter != '\n') return;
      std::cout << (multicast.send(message_for(line)) ? "sent " : "refused ") << line << '\n';
      line.clear();
    }
    if (watched[1].revents != 0) {
      events.wait(tailrace::Deadline::immediate());
      while (const auto message = multicast.receive()) {
        const std::string first = message->substr(0, message->find('\n'));
        std::cout << (*message == message_for(first) ? first : "damaged") << '\n';
      }
    }
    std::cout.flush();
  }
}

}  // namespace

int main(int argc, char** argv) {
  try {
    Multicast::check_group(argv[1]);
    serve(*Multicast::join({.group = argv[1],
                            .address = argv[2],
                            .key = argv[3],
                            .run = std::stoull(argv[4]),
                            .rank = static_cast<std::uint32_t>(std::stoul(argv[5])),
                            .encrypt = argc > 6}));
  } catch (const tailrace::Error& error) {
    std::cout << error.what() << '\n';
    return 1;
  }
  return 0;
}
