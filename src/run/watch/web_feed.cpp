#include "run/watch/web_feed.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <tailrace/options.hpp>

#include "cluster/fields.hpp"
#include "os/socket.hpp"
#include "os/text.hpp"
#include "run/watch/describe.hpp"

namespace tailrace::runner {
namespace {

/// Beside this program, as in a build, or where it is installed.
std::string find_web_server() {
  std::error_code unknown;
  const std::filesystem::path here =
      std::filesystem::read_symlink(os::own_program, unknown).parent_path();
  const std::filesystem::path installed = (here / "../libexec/tailrace").lexically_normal();
  for (const std::filesystem::path& folder : {here, installed}) {
    if (os::is_executable(folder / "tailrace-web")) return folder / "tailrace-web";
  }
  throw Error(fmt::format("--web needs the program tailrace-web, which is in neither {} nor {}",
                          text::quoted(here.native()), text::quoted(installed.native())));
}

}  // namespace

WebAddress WebAddress::parse(const std::string& text) {
  const std::size_t colon = text.rfind(':');
  const std::string port = text.substr(colon + 1);
  std::string host = colon == std::string::npos ? "" : text.substr(0, colon);
  const bool is_number = !port.empty() && port.find_first_not_of("0123456789") == std::string::npos;
  if (is_number && (host.empty() || host == "*")) {
    throw InputError(fmt::format(
        "--web: say where to listen, as in 127.0.0.1:{0} for this host alone, or 0.0.0.0:{0} for "
        "anybody who can reach it",
        port));
  }
  const bool bracketed = host.size() > 2 && host.front() == '[' && host.back() == ']';
  if (bracketed) host = host.substr(1, host.size() - 2);
  constexpr std::size_t longest_name = 253;
  if (!is_number || !(bracketed ? host.find(':') != std::string::npos
                                : text::is_plain_name(host, longest_name))) {
    throw InputError("--web: expected HOST:PORT, as in 127.0.0.1:8080 or [::1]:8080, not " +
                     text::quoted(text));
  }
  try {
    return {host, static_cast<std::uint16_t>(detail::parse_signed(port, 0, 65535))};
  } catch (const InputError& error) {
    throw InputError(std::string("--web: the port: ") + error.what());
  }
}

WebFeed::WebFeed(const std::string& address, const Watch& watch, Herald& herald, Console& console,
                 std::function<std::string()> status)
    : watch_(watch), herald_(herald), console_(console), status_(std::move(status)) {
  const WebAddress where = WebAddress::parse(address);
  auto [ours, theirs] = os::socket_pair();
  server_.emplace(find_web_server(),
                  std::vector<std::string>{"tailrace-web", where.host, std::to_string(where.port)},
                  theirs, detail::line_variable);
  theirs.close();
  line_.emplace(std::move(ours));
  const std::string answer = await_answer();
  if (answer.starts_with('!'))
    throw InputError("--web: cannot listen on " + text::printable(address) + ": " +
                     answer.substr(1));
  console_.say(
      fmt::format("the page is at http://{}:{}/", address.substr(0, address.rfind(':')), answer));
}

std::string WebFeed::await_answer() {
  constexpr int patience_ms = 60000;  // It may have to ask a name server.
  do {
    if (std::optional<std::string> answer = line_->receive_bytes()) return *answer;
  } while (!line_->hung_up() && os::wait_for(line_->socket(), false, patience_ms));
  throw Error("--web: tailrace-web did not start");
}

Clock::time_point WebFeed::tick() {
  if (!line_) return Clock::time_point::max();
  if (const std::optional<os::Exit> exit = server_->poll_exit()) {
    console_.say("warning: going on without the page, whose server " + exit->describe());
    line_.reset();
    return Clock::time_point::max();
  }
  const Clock::time_point now = Clock::now();
  const bool flushed = line_->flush();
  if (now >= due_) {
    due_ = now + watch_.interval();
    // A server that is behind misses a turn, so nothing piles up for it.
    if (flushed && !std::exchange(surveying_, true)) {
      const auto then = [this](const auto&... /*all*/) {
        publish();
        return false;
      };
      herald_.decree(Survey{herald_.new_errand(), false}, {then, watch_.interval() / 2, then});
      return now;
    }
  }
  constexpr std::chrono::milliseconds between_pieces{5};
  const bool hopeful = now - published_ < watch_.interval();
  return !flushed && hopeful ? now + between_pieces : due_;
}

void WebFeed::publish() {
  surveying_ = false;
  if (!line_) return;
  const Watch::Recent recent = watch_.recent();
  ++number_;
  line_->send_bytes(detail::fields::pack(Bulletin{number_, status_(), log_json(console_),
                                                  history_point(watch_, recent, number_),
                                                  metrics_.collect(watch_, recent)}));
  published_ = Clock::now();
}

}  // namespace tailrace::runner
