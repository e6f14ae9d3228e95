#include "link/inproc/registry.hpp"

#include <map>
#include <mutex>

#include "link/exchange.hpp"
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

void link_members(const Member& sender, const Member& receiver) {
  auto [out, in] = make_pipe(sender.end, sender.node, receiver.end, receiver.node);
  // The receiver first, so that it knows of the link before anything is put into it.
  receiver.end.adopt_in(std::move(in));
  sender.end.adopt_out(std::move(out));
}

/// Its ends are in the same table, under keys that no channel's name can give.
class InprocDoor final : public Exchange {
 public:
  InprocDoor(std::string node, std::uint64_t door) : node_(std::move(node)), door_(door) {}

  void add(const EndInfo& end) override {
    const std::lock_guard lock(registry().mutex);
    registry().members.emplace(key(door_, end.address, end.shape.sends),
                               std::make_shared<const Member>(Member{node_, end}));
  }

  void remove(const std::string& address, bool sends) noexcept override {
    const std::lock_guard lock(registry().mutex);
    registry().members.erase(key(door_, address, sends));
  }

  void open(Door& /*door*/) override {}

  void call(const std::string& address, const Door& door, Switchboard::Missed missed) override {
    const auto sender = find(key(door_, address, true));
    const auto receiver = find(key(door.id, address, false));
    if (!receiver) return missed("nobody is at its door");
    if (sender) link_members(*sender, *receiver);
  }

  void close() noexcept override {}

 private:
  static std::string key(std::uint64_t door, const std::string& address, bool sends) {
    return std::to_string(door) + (sends ? ">" : "<") + address;
  }

  static std::shared_ptr<const Member> find(const std::string& key) {
    const std::lock_guard lock(registry().mutex);
    const auto found = registry().members.find(key);
    return found == registry().members.end() ? nullptr : found->second;
  }

  const std::string node_;
  const std::uint64_t door_;
};

}  // namespace

std::shared_ptr<Exchange> exchange_in_process(const LinkHost& host, std::uint64_t door) {
  return std::make_shared<InprocDoor>(host.name, door);
}

std::shared_ptr<Rendezvous> meet_in_process(const LinkHost& host, const std::string& name,
                                            EndInfo end) {
  const std::string key = host.domain.path() + "/" + name;
  const auto self = std::make_shared<const Member>(Member{host.name, std::move(end)});
  auto membership = std::make_shared<Membership>(key, self);
  std::vector<std::shared_ptr<const Member>> peers;
  {
    const std::lock_guard lock(registry().mutex);
    std::vector<ChannelShape> others;
    for (auto [entry, last] = registry().members.equal_range(key); entry != last; ++entry) {
      const ChannelShape& other = entry->second->end.shape;
      const std::string why = self->end.shape.disagreement(other);
      if (!why.empty()) throw Error(why);
      if (self->end.shape.links_with(other)) peers.push_back(entry->second);
      others.push_back(other);
    }
    if (const std::string why = self->end.shape.crowding(others); !why.empty()) throw Error(why);
    registry().members.emplace(key, self);
  }
  for (const auto& peer : peers) {
    self->end.shape.sends ? link_members(*self, *peer) : link_members(*peer, *self);
  }
  return membership;
}

}  // namespace tailrace::detail
