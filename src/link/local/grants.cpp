#include "link/local/grants.hpp"

#include "os/kill_point.hpp"

namespace tailrace::detail {

void Grants::attach(const std::shared_ptr<Task>& task) {
  watcher_ = std::make_shared<const Origin::Watcher>([weak = std::weak_ptr(task)] {
    if (const auto alive = weak.lock()) alive->schedule();
  });
}

Offer Grants::look_up_or_add(Origin& origin) {
  auto found = entries_.find(&origin);
  if (found == entries_.end()) {
    const Origin::State state = origin.state();
    const bool forwarded = !state.leases.empty();
    // Relaxed: an old budget is as good as a new one, give or take the receiver's reserve.
    const bool affordable = descriptors_sent_ + state.leases.size() <
                            page_.descriptor_budget.load(std::memory_order_relaxed);
    if (!state.segment->descriptor() ||
        (forwarded && (!affordable || state.leases.size() >= lease_chain_limit))) {
      return Offer::needs_copy;
    }
    os::kill_point(forwarded ? "forward.granting" : "send.granting");
    const os::Io outcome = send(PacketType::grant, next_number_, state);
    if (outcome == os::Io::no_descriptors && forwarded) return Offer::needs_copy;
    if (outcome != os::Io::done) return Offer::full;
    os::kill_point(forwarded ? "forward.granted" : "send.granted");
    found =
        entries_.emplace(&origin, Entry{origin.shared_from_this(), next_number_++, state.version})
            .first;
    origin.watch(watcher_);
    if (origin.state().version != state.version) (*watcher_)();
  }
  recent_ = &origin;
  recent_number_ = found->second.number;
  return Offer::ready;
}

bool Grants::pass_changes_on() {
  for (auto entry = entries_.begin(); entry != entries_.end();) {
    const Origin::State state = entry->second.origin->state();
    if (state.version != entry->second.version) {
      const PacketType type = state.segment ? PacketType::renewal : PacketType::retire;
      if (send(type, entry->second.number, state) != os::Io::done) return false;
      os::kill_point("lease.passed");
      entry->second.version = state.version;
    }
    if (state.segment) {
      ++entry;
    } else {
      recent_ = nullptr;
      entry = entries_.erase(entry);
    }
  }
  return true;
}

os::Io Grants::send(PacketType type, std::uint32_t number, const Origin::State& state) {
  std::vector<int> descriptors;
  std::vector<LeaseName> names;
  if (type == PacketType::grant) descriptors.push_back(state.segment->descriptor().get());
  for (const auto& lease : state.leases) {
    descriptors.push_back(lease->socket.get());
    names.push_back({lease->id, lease->lender});
  }
  GrantChange change{{type}, number};
  if (state.segment) change = {{type}, number, state.segment->id(), state.segment->window()};
  const os::Io outcome = send_record(socket_, change, descriptors, names);
  if (outcome == os::Io::done) descriptors_sent_ += descriptors.size();
  return outcome;
}

}  // namespace tailrace::detail
