#include "run/desk_client.hpp"

#include <fmt/core.h>

#include <filesystem>
#include <set>

#include "os/socket.hpp"
#include "os/text.hpp"
#include "run/desk.hpp"

namespace tailrace::runner {
namespace {

os::Fd call_desk(const os::DomainDirectory& directory) {
  os::Fd socket = directory.connect(root_desk);
  for (const std::string& entry : directory.list(other_desks)) {
    if (!socket) socket = directory.connect(entry);
  }
  return socket;
}

}  // namespace

std::string only_live_run() {
  const auto root = std::filesystem::path(os::DomainDirectory("default").path()).parent_path();
  std::set<std::string> live;
  std::error_code absent;
  for (const auto& entry : std::filesystem::directory_iterator(root, absent)) {
    try {
      const os::DomainDirectory directory(entry.path().filename().native());
      if (call_desk(directory)) live.insert(directory.name());
    } catch (const Error&) {
      continue;  // It is not a domain, or not this user's.
    }
  }
  if (live.size() == 1) return *live.begin();
  if (live.empty()) {
    throw InputError("there is no live run (looked in " + text::quoted(root.native()) + ")");
  }
  std::string names;
  for (const std::string& name : live) names += (names.empty() ? "" : ", ") + name;
  throw InputError(
      fmt::format("there are {} live runs; choose one with --domain: {}", live.size(), names));
}

InputError no_run_in(const os::DomainDirectory& domain) {
  return InputError(fmt::format("there is no run in the domain {} (looked in {})",
                                text::quoted(domain.name()), text::quoted(domain.path())));
}

InputError run_has_ended(const os::DomainDirectory& domain) {
  return InputError("the run in the domain " + text::quoted(domain.name()) + " has just ended");
}

Reply ask_run(const std::string& domain, const Request& request) {
  // The root itself says when a change is taking long, sooner than this.
  const int patience_ms = request.verb == Request::status ? 5000 : 40000;
  const os::DomainDirectory directory(domain);
  detail::Line line(call_desk(directory));
  if (!line.socket()) throw no_run_in(directory);
  line.send_bytes(pack(request));
  for (;;) {
    if (const std::optional<std::string> reply = line.receive_bytes()) return unpack<Reply>(*reply);
    if (line.hung_up()) throw run_has_ended(directory);
    if (!os::wait_for(line.socket(), !line.flush(), patience_ms)) {
      throw Error(
          fmt::format("the run in the domain {} has not answered for {} s; it may be paused",
                      text::quoted(directory.name()), patience_ms / 1000));
    }
  }
}

}  // namespace tailrace::runner
