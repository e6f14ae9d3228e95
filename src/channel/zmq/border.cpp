#include "channel/zmq/border.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "channel/node_core.hpp"
#include "channel/zmq/pump.hpp"
#include "os/text.hpp"

namespace tailrace::detail::zmq {
namespace {

class Presence final : public Rendezvous {
 public:
  Presence(std::shared_ptr<Hatch> hatch, bool sends) : hatch_(std::move(hatch)), sends_(sends) {}
  ~Presence() override { leave(); }

  void leave() noexcept override {
    if (!left_.exchange(true)) hatch_->leave(sends_);
  }

 private:
  const std::shared_ptr<Hatch> hatch_;
  const bool sends_;
  std::atomic<bool> left_{false};
};

Role role_of(const ChannelShape& shape) {
  if (shape.pattern == Pattern::by_frame) throw Error("ZeroMQ cannot share messages out by frame");
  if (shape.pattern == Pattern::pair) return Role::pair;
  if (shape.pattern == Pattern::request) return shape.index == 0 ? Role::client : Role::server;
  return shape.sends ? Role::sender : Role::receiver;
}

/// The usual one is first.
std::vector<Kind> kinds_for(Role role, Pattern pattern) {
  using enum Kind;
  if (pattern == Pattern::publish) return {role == Role::sender ? pub : sub};
  switch (role) {
    case Role::sender: return {push, pair, dealer, router, req};
    case Role::receiver: return {pull, pair, dealer, router, rep};
    case Role::client: return {req, dealer};
    case Role::server: return {rep, router};
    default: return {pair, dealer, router};
  }
}

Address read_address(const EndInfo& end, Role role) {
  Address address = Address::parse(end.address);
  const std::vector<Kind> kinds = kinds_for(role, end.shape.pattern);
  address.kind = address.kind.value_or(kinds.front());
  if (std::ranges::find(kinds, *address.kind) == kinds.end()) {
    std::string names;
    for (const Kind kind : kinds) {
      names += (names.empty() ? "" : ", ") + kind_names()[static_cast<std::size_t>(kind)];
    }
    throw Error(fmt::format("this call cannot use a {} socket, only: {}",
                            kind_names()[static_cast<std::size_t>(*address.kind)], names));
  }
  if (!address.topics.empty() && address.kind != Kind::sub) {
    throw Error("only subscribe() can have topics");
  }
  if (address.drops && address.kind != Kind::pub) {
    throw Error("only publish() takes its overflow policy from the address");
  }
  if (end.compression.codec != Encoding::none) {
    throw Error("a ZeroMQ peer could not tell which parts the channel had compressed");
  }
  return address;
}

void start(std::shared_ptr<Pump> pump, const std::shared_ptr<Hatch>& hatch) {
  // Detached, since it may be the last to hold the node. Whoever needs it gone asks the hatch.
  os::start_quiet_thread("tailrace-zmq", [pump = std::move(pump), hatch]() mutable {
    pump->run();
    pump.reset();
    hatch->mark_stopped();
  }).detach();
}

}  // namespace

std::shared_ptr<Hatch> Border::take_first_half(const std::string& key) {
  const std::lock_guard lock(mutex_);
  const auto found = std::ranges::find(crossings_, key, &Crossing::awaited);
  if (key.empty() || found == crossings_.end()) return nullptr;
  found->awaited.clear();
  return found->hatch;
}

std::shared_ptr<Rendezvous> Border::meet(const std::shared_ptr<NodeCore>& node,
                                         const EndInfo& end) try {
  const Role role = role_of(end.shape);
  const Address address = read_address(end, role);
  const bool two_way = role != Role::sender && role != Role::receiver;
  // Both halves of a request channel have the same random name, and of a pair the same index.
  const std::string key = two_way ? fmt::format("{} {}", end.shape.index, end.name) : "";
  const auto half = std::make_shared<const EndInfo>(end);
  std::shared_ptr<Hatch> hatch = take_first_half(key);
  if (hatch) {
    hatch->join(half);
  } else {
    std::unique_lock lock(mutex_);
    std::erase_if(crossings_, [](const Crossing& old) { return old.hatch->stopped(); });
    std::vector<Crossing> same = crossings_;
    const auto listener = listener_;
    lock.unlock();
    // One that was closed may still be delivering, and have the port.
    std::erase_if(same, [&](const Crossing& old) { return old.endpoints != address.label(); });
    if (std::ranges::any_of(address.endpoints, &Endpoint::binds)) wait_for(same);

    hatch = std::make_shared<Hatch>(std::min(SenderOptions{}.window, node->memory() / 4));
    // First, since the pump may at once have a complaint, which it makes only once.
    hatch->join(half);
    start(std::make_shared<Pump>(node, hatch, address, role, listener), hatch);
    lock.lock();
    crossings_.push_back({hatch, address.label(), key});
  }
  const auto presence = std::make_shared<Presence>(hatch, end.shape.sends);
  // No peer's going ends a receiver's stream, or means that a server has no client.
  const auto seat = std::make_shared<Seat>(hatch, "ZeroMQ");
  if (!end.shape.sends && role != Role::client) seat->link_receiver(*half);
  if (end.shape.sends && role == Role::server) seat->link_sender(*half, Overflow::block);
  return presence;
} catch (const Error& error) {
  throw Error(fmt::format("cannot open {}: {}", text::printable(end.address), error.what()));
}

void Border::end_streams() {
  const std::lock_guard lock(mutex_);
  for (const Crossing& crossing : crossings_) crossing.hatch->end_stream();
}

void Border::divert_complaints(std::function<void(const std::string&)> listener) {
  const std::lock_guard lock(mutex_);
  listener_ = std::move(listener);
}

void Border::wait_for(const std::vector<Crossing>& crossings) const {
  const Deadline deadline = linger_;
  for (const Crossing& crossing : crossings) crossing.hatch->give_up_at(deadline.time());
  if (Engine::on_any_thread()) return;
  for (const Crossing& crossing : crossings) crossing.hatch->wait_until_stopped();
}

void Border::close() noexcept {
  std::unique_lock lock(mutex_);
  const auto crossings = std::exchange(crossings_, {});
  lock.unlock();
  wait_for(crossings);
}

}  // namespace tailrace::detail::zmq
