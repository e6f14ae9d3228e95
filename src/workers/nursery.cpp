#include "workers/nursery.hpp"

#include <algorithm>
#include <array>

#include "cluster/launcher.hpp"
#include "os/lifeline.hpp"
#include "os/socket.hpp"
#include "os/text.hpp"
#include "workers/pair.hpp"

namespace tailrace::detail {

Nursery::~Nursery() {
  for (auto& [ticket, child] : children_) {
    child.process.reset();
    WorkerPair::clear(domain_, ticket);
  }
  if (!children_.empty()) domain_.sweep();
}

void Nursery::start(const Hire& hire, const std::string& program, Reach reach,
                    os::Surroundings surroundings) {
  if (program.empty()) {
    return say_(refusal_of(hire, "there is no program " + text::quoted(hire.command.at(0)) +
                                     " on " + os::host_name()));
  }
  // A worker is no rank and no device, whatever its parent is.
  surroundings.hidden_variables = launcher_variables();
  for (const char* own : {"TAILRACE_LINE=", "TAILRACE_GROUP=", "TAILRACE_RANK=", "TAILRACE_SIZE="})
    surroundings.hidden_variables.emplace_back(own);
  const std::string& path = domain_.path();
  try {
    auto [ours, theirs] = os::socket_pair();
    Child& child = children_.try_emplace(hire.ticket, std::move(ours)).first->second;
    child.line.send_bytes(
        pack_note(Briefing{hire.ticket, hire.number, hire.name, domain_.name(),
                           path.substr(0, path.rfind('/')), hire.master_host, std::move(reach)}));
    // Armed before the worker can disarm it.
    os::arm_lifeline(theirs, true);
    child.process = std::make_unique<os::Process>(program, hire.command, theirs,
                                                  worker_line_variable, surroundings);
    os::aim_lifeline(theirs, child.process->id());
    child.end_watch = os::watch_child(child.process->id());
    events_.watch(child.line.socket(), hire.ticket);
    if (!child.end_watch) return attend(hire.ticket);
    events_.watch(child.end_watch, hire.ticket);
    set_limit(child, hire.start_timeout);
  } catch (const Error& error) {
    children_.erase(hire.ticket);
    WorkerPair::clear(domain_, hire.ticket);
    say_(refusal_of(hire, error.what()));
  }
}

void Nursery::set_limit(Child& child, Clock::duration time) {
  child.kill_at = Deadline(time).time();
  next_limit_ = std::min(next_limit_, child.kill_at);
}

void Nursery::hear(const SideNote& note) {
  const auto found = children_.find(ticket_of(note));
  if (found == children_.end()) return;
  Child& child = found->second;
  const auto* const dismissal = std::get_if<WorkerDismissal>(&note);
  if (dismissal != nullptr && (dismissal->at_once || !child.ready)) {
    child.process->kill();
  } else if (child.ready && !child.dismissed) {
    child.line.send_bytes(pack_note(note));  // Two small notes never fill a socket.
    if (dismissal != nullptr) set_limit(child, grace);
  }
  child.dismissed = child.dismissed || dismissal != nullptr;
}

void Nursery::tick(const std::function<void(WorkerTicket)>& stirred) {
  std::array<std::uint64_t, 64> tags{};
  for (bool more = !children_.empty(); more;) {
    const std::span<std::uint64_t> events = events_.wait(Deadline::immediate(), tags);
    more = !events.empty();
    for (const WorkerTicket ticket : events) {
      if (stirred) stirred(ticket);
      attend(ticket);
    }
  }
  const Clock::time_point now = Clock::now();
  if (now < next_limit_ && !children_.empty()) return;
  next_limit_ = Clock::time_point::max();
  for (auto& [ticket, child] : children_) {
    if (child.kill_at <= now) {
      child.kill_at = Clock::time_point::max();
      if (!child.ready) child.fault = "did not reach Worker::serve() within its start_timeout";
      child.process->kill();
    }
    next_limit_ = std::min(next_limit_, child.kill_at);
  }
}

void Nursery::attend(WorkerTicket ticket) {
  const auto found = children_.find(ticket);
  if (found == children_.end()) return;
  Child& child = found->second;
  const std::optional<os::Exit> exit = child.process->poll_exit(true);
  listen_to(ticket, child);
  if (!exit) return;

  const bool has_status = exit->signal == 0 && !exit->unknown;
  WorkerGone gone{ticket, exit->describe(), has_status ? exit->status : -1, exit->signal};
  if (!child.ready) gone.how += " before it reached Worker::serve()";
  if (!child.fault.empty()) gone.how = child.fault;
  children_.erase(found);
  WorkerPair::clear(domain_, ticket);
  if (!exit->clean()) domain_.sweep();  // Of any channels that it had.
  say_(gone);
}

void Nursery::listen_to(WorkerTicket ticket, Child& child) {
  try {
    while (const std::optional<std::string> bytes = child.line.receive_bytes()) {
      const SideNote note = unpack_note(*bytes);
      const auto* const ready = std::get_if<Ready>(&note);
      if (ready == nullptr || child.ready) throw Error("it spoke out of turn");
      if (!child.fault.empty()) continue;
      child.ready = true;
      child.kill_at = Clock::time_point::max();
      say_(Ready{ticket, ready->door, os::host_name(), child.process->id()});
    }
  } catch (const Error& error) {
    child.fault = std::string("could not be understood: ") + error.what();
    child.process->kill();
  }
}

}  // namespace tailrace::detail
