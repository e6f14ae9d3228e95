#include "cluster/search.hpp"

#include <algorithm>
#include <cerrno>

namespace tailrace::detail {
namespace {

/// How long a member has to answer before the next is asked as well.
constexpr Clock::duration search_patience = std::chrono::milliseconds(10);
constexpr Clock::duration longest_rest = std::chrono::seconds(1);

}  // namespace

void Search::seek(Needs needs, bool insist) {
  const bool more = std::ranges::any_of(needs, [&](const auto& need) {
    const auto old = needs_.find(need.first);
    return old == needs_.end() || old->second.enough < need.second.enough;
  });
  needs_ = std::move(needs);
  if (more || (insist && exhausted_)) start_afresh();
}

void Search::found(const std::string& name, Stamp stamp) {
  const auto need = needs_.find(name);
  if (need != needs_.end() && stamp >= need->second.enough) needs_.erase(need);
}

void Search::start_afresh() {
  for (auto& [member, socket] : std::exchange(asked_, {})) asked_.emplace("", std::move(socket));
  answered_.clear();
  put_off_.clear();
  next_ = {};
  rest_ = {};
  exhausted_ = false;
}

void Search::collect(const std::function<void(Edition)>& keep) {
  os::Packet packet;
  for (auto asked = asked_.begin(); asked != asked_.end();) {
    const os::Io outcome = os::receive_packet(asked->second, packet);
    if (outcome == os::Io::no_descriptors) {
      throw os::SystemError("cannot fetch a persistent buffer", EMFILE);
    }
    if (outcome == os::Io::again) {
      ++asked;
      continue;
    }
    if (outcome == os::Io::hung_up) {
      // It may have answered others before it died, who had nothing when we asked them.
      answered_.clear();
      put_off_.insert(asked->first);
    } else {
      std::optional<Parcel> parcel = open_parcel(packet);
      if (parcel && parcel->errand != Errand::request) {
        for (Edition& edition : parcel->editions) keep(std::move(edition));
      }
      if (parcel && parcel->errand == Errand::answer) continue;
      answered_.insert(asked->first);
    }
    asked = asked_.erase(asked);
    next_ = {};
  }
}

void Search::advance(const Roster& roster, const Task& task) {
  if (needs_.empty()) {
    asked_.clear();
    return start_afresh();
  }
  if (exhausted_) return;
  const Clock::time_point now = Clock::now();
  if (now < next_) return task.schedule(next_ - now);
  for (const std::string& member : roster.others()) {
    if (asked_.contains(member) || answered_.contains(member) || put_off_.contains(member))
      continue;
    if (!ask(roster, task, member)) continue;
    next_ = now + search_patience;
    return task.schedule(search_patience);
  }
  exhausted_ = asked_.empty() && put_off_.empty();
  if (put_off_.empty()) return;
  put_off_.clear();
  rest_ = std::clamp(2 * rest_, search_patience, longest_rest);
  next_ = now + rest_;
  task.schedule(rest_);
}

bool Search::ask(const Roster& roster, const Task& task, const std::string& member) {
  Roster::Call call = roster.call(member);
  if (!call.socket && !call.full) return false;
  std::vector<Edition> request;
  for (const auto& [name, need] : needs_) {
    if (request.size() < request_limit) request.push_back({name, need.lowest});
  }
  if (call.full || send_parcel(call.socket, Errand::request, request) != os::Io::done) {
    put_off_.insert(member);
    return false;
  }
  task.watch(call.socket);
  asked_.emplace(member, std::move(call.socket));
  return true;
}

}  // namespace tailrace::detail
