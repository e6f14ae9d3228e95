#include "workers/liaison.hpp"

#include "channel/node_core.hpp"
#include "workers/pair.hpp"

namespace tailrace::detail {
namespace {

constinit std::atomic<Liaison*> liaison_of_process{nullptr};

}  // namespace

void Liaison::represent(const NodeCore& node, Reach reach) {
  node_ = &node;
  domain_ = node.host().domain;
  reach_ = std::move(reach);
  liaison_of_process = this;
}

void Liaison::withdraw() noexcept {
  Liaison* self = this;
  liaison_of_process.compare_exchange_strong(self, nullptr);
}

std::shared_ptr<Liaison> Liaison::of(const NodeCore& node) {
  Liaison* const liaison = liaison_of_process;
  return liaison != nullptr && liaison->node_ == &node ? liaison->shared_from_this() : nullptr;
}

void Liaison::hire(const Hire& hire, Listener listener) {
  const std::lock_guard lock(mutex_);
  if (hung_up_) return listener(refusal_of(hire, "the supervisor has gone"));
  masters_[hire.ticket] = std::move(listener);
  send(hire);
}

void Liaison::follow_ranks(std::uint32_t ranks, Listener listener) {
  const std::lock_guard lock(mutex_);
  heard_of_.assign(ranks, false);
  group_ = [this, tell = std::move(listener)](const SideNote& note) {
    const auto* const door = std::get_if<RankDoor>(&note);
    const std::uint32_t rank = door != nullptr ? door->replica : std::get<RankEnd>(note).replica;
    if (rank >= heard_of_.size()) return;
    heard_of_[rank] = true;
    tell(note);
  };
  for (const SideNote& note : std::exchange(early_, {})) group_(note);
  if (hung_up_) end_the_unheard();
}

void Liaison::hear(const PackedNote& packed) {
  SideNote note = unpack_note(packed.bytes);
  const std::lock_guard lock(mutex_);
  if (std::holds_alternative<RankDoor>(note) || std::holds_alternative<RankEnd>(note)) {
    return group_ ? group_(note) : early_.push_back(std::move(note));
  }
  const auto master = masters_.find(ticket_of(note));
  if (master == masters_.end()) return;
  master->second(note);
  if (std::holds_alternative<WorkerGone>(note)) masters_.erase(master);
}

void Liaison::hang_up() {
  const std::lock_guard lock(mutex_);
  hung_up_ = true;
  for (const auto& [ticket, listener] : std::exchange(masters_, {})) {
    listener(WorkerGone{.ticket = ticket, .how = "was lost with the supervisor", .lost = true});
  }
  end_the_unheard();
}

void Liaison::clear_up() {
  const std::lock_guard lock(mutex_);
  for (const auto& [ticket, listener] : masters_) WorkerPair::clear(domain_, ticket);
}

void Liaison::end_the_unheard() {
  for (std::uint32_t rank = 0; rank < heard_of_.size(); ++rank) {
    if (heard_of_[rank]) continue;
    group_(RankEnd{0, rank, false, "cannot be found, since the supervisor has gone"});
  }
}

}  // namespace tailrace::detail
