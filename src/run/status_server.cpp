#include "run/status_server.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "os/identity.hpp"
#include "os/socket.hpp"
#include "os/text.hpp"
#include "run/status.hpp"

namespace tailrace::runner {
namespace {

/// A device that takes longer may be paused, and is shown with its last known figures.
constexpr std::chrono::milliseconds usage_wait{200};
/// A client that has not read its answer by then is dropped.
constexpr std::chrono::seconds client_wait{10};

}  // namespace

StatusServer::StatusServer(const std::string& domain, Replicas& replicas,
                           const os::EventSet& events, std::uint64_t tag)
    : directory_(domain), replicas_(replicas), events_(events), tag_(tag) {
  claim_domain();
  events_.watch(listener_, tag_);
}

StatusServer::~StatusServer() {
  directory_.remove(status_entry);
  directory_.sweep();
}

/// Listening replaces an entry, so looking first is not enough when two runs start together. Each
/// stakes a claim before it looks, and then at least one of them sees the other.
void StatusServer::claim_domain() {
  constexpr std::string_view prefix = "supervisor-claim-";
  const std::string own = fmt::format("{}{:016x}", prefix, os::random_id());
  const os::Fd claim = directory_.listen(own);
  std::vector<std::string> rivals = directory_.list(prefix);
  rivals.emplace_back(status_entry);
  const bool taken = std::ranges::any_of(
      rivals, [&](const std::string& entry) { return entry != own && directory_.connect(entry); });
  if (!taken) listener_ = directory_.listen(status_entry);
  directory_.remove(own);
  if (taken) {
    throw InputError("the domain " + text::quoted(directory_.name()) +
                     " is in use by another run; end that one, or choose another --domain");
  }
}

void StatusServer::accept() {
  try {
    while (os::Fd socket = os::accept_own_user(listener_)) {
      events_.watch(socket, tag_, true);
      clients_.push_back({std::move(socket), Clock::now()});
      for (Replica& replica : replicas_) replica.ask_usage();
    }
  } catch (const os::SystemError&) {
    return;  // We are out of descriptors: the client gives up, and the run goes on.
  }
}

/// Returns false if some is left to send.
bool StatusServer::send_answer(Client& client) {
  while (client.sent < client.answer.size()) {
    const std::string_view piece =
        std::string_view(client.answer).substr(client.sent, os::packet_byte_limit / 2);
    const os::Io result = os::send_packet(client.socket, std::as_bytes(std::span(piece)));
    if (result != os::Io::done) return result == os::Io::hung_up;
    client.sent += piece.size();
  }
  return true;
}

Clock::time_point StatusServer::tick() {
  Clock::time_point next = Clock::time_point::max();
  const Clock::time_point now = Clock::now();
  clients_.remove_if([&](Client& client) {
    if (client.answer.empty()) {
      if (now < client.asked + usage_wait && std::ranges::any_of(replicas_, &Replica::owes_usage)) {
        next = std::min(next, client.asked + usage_wait);
        return false;
      }
      client.answer = status_json(directory_.name(), replicas_);
    }
    if (send_answer(client) || now >= client.asked + client_wait) return true;
    next = std::min(next, client.asked + client_wait);
    return false;
  });
  return next;
}

}  // namespace tailrace::runner
