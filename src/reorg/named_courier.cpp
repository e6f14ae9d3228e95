// How a NamedCourier's links come and go. What passes over them is in named_courier_notes.cpp.

#include "reorg/named_courier.hpp"

#include <fmt/core.h>

#include <limits>

#include "channel/node_core.hpp"
#include "os/identity.hpp"
#include "reorg/terms.hpp"

namespace tailrace::detail::reorg {
namespace {

/// The same for nodes that local links can join.
std::uint32_t host_number(const NodeCore& node) {
  return static_cast<std::uint32_t>(os::directory_token(node.host().domain.path()));
}

}  // namespace

std::shared_ptr<Courier> Courier::by_name(const std::shared_ptr<NodeCore>& node,
                                          const std::string& address, const std::string& name,
                                          int self, Listener& listener) {
  auto courier = std::make_shared<NamedCourier>(node, address, name, self, listener);
  try {
    courier->open();
  } catch (...) {
    courier->close();
    throw;
  }
  return courier;
}

NamedCourier::NamedCourier(std::shared_ptr<NodeCore> node, std::string address, std::string name,
                           int self, Listener& listener)
    : node_(std::move(node)),
      address_(std::move(address)),
      name_(std::move(name)),
      self_(self),
      host_(address_.empty() ? 0 : host_number(*node_)),
      listener_(listener) {}

void NamedCourier::open() {
  const std::lock_guard driving(driving_);
  task_ = std::make_unique<Task>(node_->host().engine, shared_from_this(), &NamedCourier::run);
  task_->watch(bell_->descriptor());
  const bool network = !address_.empty();
  rendezvous_.push_back(join(false, self_, false));
  if (network) rendezvous_.push_back(join(true, self_, false));
  lobby_ = join(network, stranger, side_of_member(self_) == Side::sending);
}

std::shared_ptr<Rendezvous> NamedCourier::join(bool network, int member, bool sends) {
  const std::string whose =
      member == stranger ? "lobby"
                         : fmt::format("{}{}", to_string(side_of_member(member)), member / 2);
  const auto adopter = [weak = weak_from_this(), network, member](Wire wire) {
    wire.network = network;
    wire.lobby = member == stranger;
    if (wire.out) wire.member = member;
    if (const auto alive = weak.lock()) alive->adopt(std::move(wire));
  };
  // The reorg's own credit bounds what is queued. A receiver's index says which host it is on.
  return meet(
      node_->host(),
      {.address = fmt::format("{}reorg.{}.{}", network ? address_ + "/" : "local://", name_, whose),
       .shape = {.index = network && !sends ? host_ : 0, .sends = sends},
       .window = sends ? std::numeric_limits<std::size_t>::max() / 4 : 0,
       .bell = bell_,
       .adopt_out = [adopter](std::unique_ptr<OutLink> link) { adopter({.out = std::move(link)}); },
       .adopt_in = [adopter](std::unique_ptr<InLink> link) { adopter({.in = std::move(link)}); },
       .complain =
           [weak = weak_from_this()](Status status, std::string why) {
             const auto alive = weak.lock();
             if (!alive) return;
             const std::lock_guard lock(alive->mutex_);
             alive->complaints_.emplace_back(status, std::move(why));
             alive->task_->schedule();
           }});
}

void NamedCourier::adopt(Wire wire) {
  const std::lock_guard lock(mutex_);
  if (closed_) return;
  const std::uint64_t number = ++last_number_;
  wire.task = std::make_shared<Task>(node_->host().engine, shared_from_this(),
                                     [number](NamedCourier& self) { self.service(number); });
  wire.in ? wire.in->attach(wire.task) : wire.out->attach(wire.task);
  wire.task->schedule();
  wires_.emplace(number, std::move(wire));
}

void NamedCourier::service(std::uint64_t number) {
  {
    const std::lock_guard lock(mutex_);
    const auto found = wires_.find(number);
    if (found == wires_.end() || found->second.hung_up) return;
    Wire& wire = found->second;
    wire.hung_up = !(wire.in ? wire.in->service() : wire.out->service());
  }
  task_->schedule();
}

void NamedCourier::begin() {
  const std::lock_guard lock(mutex_);
  begun_ = true;
  task_->schedule();
}

Result<> NamedCourier::reach(int member) {
  const std::lock_guard lock(mutex_);
  if (lanes_.try_emplace(member).second) to_call_.push_back(member);
  task_->schedule();
  return {};
}

void NamedCourier::stop_searching() {
  const std::lock_guard lock(mutex_);
  searching_ = false;
  task_->schedule();
}

void NamedCourier::run() {
  constexpr auto look_in_after = std::chrono::milliseconds(1);
  const std::unique_lock driving(driving_, std::try_to_lock);
  if (!driving) return task_->schedule(look_in_after / 8);
  make_calls();
  const bool attended = looked_;
  looked_ = false;
  drive(!attended);
  if (attended) task_->schedule(look_in_after);
}

void NamedCourier::make_calls() {
  Lock lock(mutex_);
  if (closed_ || !begun_) return;
  const bool searching = searching_;
  const std::vector<int> members = std::exchange(to_call_, {});
  auto complaints = std::exchange(complaints_, {});
  lock.unlock();
  try {
    for (const int member : members) {
      rendezvous_.push_back(join(false, member, true));
      if (!address_.empty()) rendezvous_.push_back(join(true, member, true));
    }
  } catch (const Error& error) {
    complaints.emplace_back(Status::exhausted, error.what());
  }
  if (!searching && lobby_) std::exchange(lobby_, nullptr)->leave();
  for (const auto& [status, why] : complaints) listener_.complain(status, why);
}

void NamedCourier::close() noexcept {
  const std::lock_guard driving(driving_);
  Lock lock(mutex_);
  closed_ = true;
  const auto wires = std::exchange(wires_, {});
  lanes_.clear();
  lock.unlock();
  if (lobby_) std::exchange(lobby_, nullptr)->leave();
  for (const auto& rendezvous : std::exchange(rendezvous_, {})) rendezvous->leave();
}

}  // namespace tailrace::detail::reorg
