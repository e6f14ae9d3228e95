// tailrace-web HOST PORT. src/run/watch/bulletin.hpp says how the root drives it.

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <optional>
#include <thread>

#include "cluster/fields.hpp"
#include "cluster/line.hpp"
#include "os/identity.hpp"
#include "os/process.hpp"
#include "os/socket.hpp"
#include "server.hpp"

namespace tailrace::web {
namespace {

/// Exits when the run has gone, with no wait for the clients' threads.
runner::Bulletin await_bulletin(detail::Line& line) {
  for (;; os::wait_for(line.socket(), false, -1)) {
    if (const std::optional<std::string> bytes = line.receive_bytes())
      return detail::fields::unpack<runner::Bulletin>(*bytes);
    if (line.hung_up()) std::_Exit(0);
  }
}

int serve(detail::Line& line, const std::string& host, int port) {
  std::optional<Server> server;
  try {
    server.emplace(host, port);
  } catch (const Error& error) {
    line.send_bytes(std::string("!") + error.what());
    return 2;
  }
  line.send_bytes(std::to_string(server->port()));
  Site site(await_bulletin(line));
  std::thread([&] { server->serve(site); }).detach();
  for (;;) site.note(await_bulletin(line));
}

}  // namespace
}  // namespace tailrace::web

int main(int argc, char** argv) {
  using namespace tailrace;
  try {
    detail::Line line(os::inherit_socket(os::environment(detail::line_variable)));
    if (argc != 3 || !line.socket()) throw Error("it is started by `tailrace run --web HOST:PORT`");
    // A batch system may signal every process of a job. The page is to show the drain.
    for (const int number : {SIGINT, SIGTERM}) std::signal(number, SIG_IGN);
    return web::serve(line, argv[1], std::stoi(argv[2]));
  } catch (const std::exception& error) {
    std::fprintf(stderr, "tailrace-web: %s\n", error.what());
    std::_Exit(2);
  }
}
