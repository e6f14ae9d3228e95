#include "run/desk.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "os/identity.hpp"
#include "os/socket.hpp"
#include "os/text.hpp"

namespace tailrace::runner {

Desk::Desk(const std::string& domain, detail::Tree& tree, const os::EventSet& events,
           std::uint64_t tag)
    : directory_(domain),
      tree_(tree),
      events_(events),
      tag_(tag),
      entry_(tree.rank() == 0 ? std::string(root_desk)
                              : fmt::format("{}{:016x}", other_desks, os::random_id())) {
  if (tree.rank() == 0) {
    claim_domain();
  } else {
    listener_ = directory_.listen(entry_);
  }
  events_.watch(listener_, tag_);
}

Desk::~Desk() {
  directory_.remove(entry_);
  directory_.sweep();
}

/// Listening replaces an entry, so looking first is not enough when two runs start together. Each
/// stakes a claim before it looks, and then at least one of them sees the other.
void Desk::claim_domain() {
  constexpr std::string_view prefix = "supervisor-claim-";
  const std::string own = fmt::format("{}{:016x}", prefix, os::random_id());
  const os::Fd claim = directory_.listen(own);
  std::vector<std::string> rivals = directory_.list(prefix);
  rivals.emplace_back(root_desk);
  const bool taken = std::ranges::any_of(
      rivals, [&](const std::string& entry) { return entry != own && directory_.connect(entry); });
  if (!taken) listener_ = directory_.listen(root_desk);
  directory_.remove(own);
  if (taken) {
    throw InputError("the domain " + text::quoted(directory_.name()) +
                     " is in use by another run; end that one, or choose another --domain");
  }
}

void Desk::listen() {
  try {
    while (os::Fd socket = os::accept_own_user(listener_)) {
      events_.watch(socket, tag_, true);
      clients_.emplace(++last_client_, std::move(socket));
    }
  } catch (const os::SystemError&) {  // NOLINT(bugprone-empty-catch)
    // We are out of descriptors: that client gives up, and the run goes on.
  }
  for (auto entry = clients_.begin(); entry != clients_.end();) {
    entry = serve(entry->first, entry->second) ? std::next(entry) : clients_.erase(entry);
  }
}

/// Returns false once the client has gone.
bool Desk::serve(std::uint64_t number, detail::Line& client) {
  try {
    client.flush();
    while (const std::optional<std::string> request = client.receive_bytes()) {
      tree_.report(pack<Report>(Asked{number, unpack<Request>(*request)}));
    }
  } catch (const Error& error) {
    client.send_bytes(pack(Reply{number, 2, error.what()}));
    return false;
  }
  return !client.hung_up();
}

void Desk::answer(const Reply& reply) {
  const auto client = clients_.find(reply.client);
  if (client != clients_.end()) client->second.send_bytes(pack(reply));
}

}  // namespace tailrace::runner
