#include "link/inproc/registry.hpp"

#include <map>
#include <mutex>

#include "link/inproc/pipe.hpp"

namespace tailrace::detail {
namespace {

struct Member {
  std::string node;
  EndInfo end;
};

/// Nodes of one process have nowhere else to meet, so this is the library's one shared table.
struct Registry {
  std::mutex mutex;
  std::multimap<std::string, std::shared_ptr<const Member>> members;
  std::uint32_t generation = fork_generation;
  const Registry* parents = nullptr;
};

Registry& registry() {
  static std::atomic<Registry*> current{new Registry};
  Registry* seen = current.load();
  if (seen->generation != fork_generation) {
    // The parent's table may have been locked at the fork, and its ends are not ours.
    auto fresh = std::make_unique<Registry>();
    fresh->parents = seen;
    if (current.compare_exchange_strong(seen, fresh.get())) seen = fresh.release();
  }
  return *seen;
}

class Membership final : public Rendezvous {
 public:
  Membership(std::string key, std::shared_ptr<const Member> member)
      : key_(std::move(key)), member_(std::move(member)) {}
  ~Membership() override { leave(); }

  void leave() noexcept override {
    const std::lock_guard lock(registry().mutex);
    auto [entry, end] = registry().members.equal_range(key_);
    while (entry != end && entry->second != member_) ++entry;
    if (entry != end) registry().members.erase(entry);
  }

 private:
  std::string key_;
  std::shared_ptr<const Member> member_;
};

}  // namespace

std::shared_ptr<Rendezvous> meet_in_process(const LinkHost& host, const std::string& name,
                                            EndInfo end) {
  const std::string key = host.domain.path() + "/" + name;
  const auto self = std::make_shared<const Member>(Member{host.name, std::move(end)});
  auto membership = std::make_shared<Membership>(key, self);
  std::vector<std::shared_ptr<const Member>> peers;
  {
    const std::lock_guard lock(registry().mutex);
    for (auto [entry, last] = registry().members.equal_range(key); entry != last; ++entry) {
      const ChannelShape& other = entry->second->end.shape;
      const std::string why = self->end.shape.disagreement(other);
      if (!why.empty()) throw Error(why);
      if (other.sends != self->end.shape.sends) peers.push_back(entry->second);
    }
    registry().members.emplace(key, self);
  }
  for (const auto& peer : peers) {
    const Member& sender = self->end.shape.sends ? *self : *peer;
    const Member& receiver = self->end.shape.sends ? *peer : *self;
    auto [out, in] = make_pipe(sender.end, sender.node, receiver.end, receiver.node);
    // The receiver first, so that it knows of the link before anything is put into it.
    receiver.end.adopt_in(std::move(in));
    sender.end.adopt_out(std::move(out));
  }
  return membership;
}

}  // namespace tailrace::detail
