// The part of a Mesh that opens links, and learns of ranks that end. Most of it runs on the engine.

#include <fmt/core.h>

#include <algorithm>
#include <exception>

#include "group/mesh.hpp"

namespace tailrace::detail {

Mesh::Mesh(std::shared_ptr<NodeCore> node, const Enlistment& enlistment)
    : node_(std::move(node)),
      rank_(enlistment.rank),
      hosts_(enlistment.hosts),
      has_far_peers_(!enlistment.reach.rails.empty()),
      overdraws_(enlistment.overdraws),
      in_process_(enlistment.reach.in_process),
      spinner_(node_->spin()),
      sleepers_({bell_.get()}),
      peers_(hosts_.size()) {
  peers_[rank_].wanted = true;
}

void Mesh::open(const Enlistment& enlistment, std::shared_ptr<Directory> directory) {
  LinkHost host = node_->host();
  driving_ = std::make_unique<Task>(host.engine, shared_from_this(), &Mesh::drive);
  tending_ = std::make_unique<Task>(host.engine, shared_from_this(), &Mesh::tend);
  if (directory) {
    host.name = fmt::format("rank {}", rank_);
    if (!enlistment.domain.empty()) host.domain = domain_beside(host.domain, enlistment.domain);
    switchboard_ = Switchboard::create(host, enlistment.reach);
    hears_of_every_end_ = directory->reports_ends();
    directory_ = std::move(directory);
  }
  if (!node_->errands()->add(shared_from_this())) {
    throw Error("cannot form a group on a node that has been closed");
  }
  if (!directory_) return;

  std::vector<std::shared_ptr<Rendezvous>> ends;
  for (int other = 0; other < size(); ++other) {
    if (other != rank_) ends.push_back(switchboard_->enrol(end_info(other, rank_)));
  }
  {
    const MeshLock lock(*this);
    if (!closed_) ends_.swap(ends);
  }
  const std::weak_ptr weak = weak_from_this();
  const auto found = [weak](int rank, const Door& door) {
    const auto self = weak.lock();
    if (!self || rank < 0 || rank >= self->size()) return;
    const MeshLock lock(*self);
    self->peers_[rank].door = door;
    if (self->peers_[rank].wanted && rank != self->rank_) self->dial(rank);
  };
  const auto ended = [weak](int rank, bool died, const std::string& how) {
    if (const auto self = weak.lock()) self->hear({rank, died, how});
  };
  directory_->announce(switchboard_->open_door(), {found, ended});
}

Buffer Mesh::allocate_apart(std::size_t size) noexcept {
  constexpr std::size_t most_apart = std::size_t{1} << 20U;
  try {
    if (!apart_) apart_ = std::make_shared<Pool>(most_apart, !in_process_);
    return apart_->allocate(size, Pool::Effort::grow);
  } catch (const std::exception&) {
    return {};
  }
}

/// An address for each ordered pair, so that a link is known before it has said anything.
EndInfo Mesh::end_info(int from, int to) {
  constexpr std::size_t link_window = std::size_t{32} << 20U;
  const bool sends = from == rank_;
  const std::weak_ptr weak = weak_from_this();
  EndInfo info{.address = fmt::format("the link from rank {} to rank {}", from, to),
               .shape = {.sends = sends},
               .window = sends ? link_window : 0,
               .bell = bell_,
               .overdraws = overdraws_};
  info.adopt_in = [weak, from](std::unique_ptr<InLink> link) {
    if (const auto self = weak.lock()) self->adopt(from, std::move(link), nullptr);
  };
  info.adopt_out = [weak, to](std::unique_ptr<OutLink> link) {
    if (const auto self = weak.lock()) self->adopt(to, nullptr, std::move(link));
  };
  // A caller that is turned away reports it, and a shortage here may pass.
  info.complain = [](Status /*status*/, const std::string& /*why*/) {};
  return info;
}

void Mesh::dial(int rank) {
  peers_[rank].wanted = true;
  if (closed_) return;
  to_call_.push_back(rank);
  tending_->schedule();
}

void Mesh::hear(Rumour rumour) {
  const MeshLock lock(*this);
  if (closed_ || rumour.rank < 0 || rumour.rank >= size() || rumour.rank == rank_) return;
  rumours_.push_back(std::move(rumour));
  tending_->schedule();
}

void Mesh::tend() {
  MeshLock lock(*this);
  for (const Rumour& rumour : std::exchange(rumours_, {})) judge(rumour);
  while (!to_call_.empty() && !closed_) {
    const int rank = to_call_.back();
    to_call_.pop_back();
    Peer& peer = peers_[rank];
    const Door door = peer.door;
    if (!peer.fate.empty() || std::exchange(door.id == 0 ? peer.asked : peer.called, true))
      continue;
    std::shared_ptr<Rendezvous> end;
    const auto missed = [weak = weak_from_this(), rank](const std::string& why) {
      if (const auto self = weak.lock()) {
        self->hear({rank, false, "has ended, or is out of reach: " + why});
      }
    };
    lock.unlock();
    try {
      if (door.id == 0) {
        directory_->find(rank);
      } else {
        const EndInfo info = end_info(rank_, rank);
        end = switchboard_->enrol(info);
        switchboard_->call(info.address, door, missed);
      }
    } catch (const std::exception& error) {
      missed(error.what());
    }
    lock.lock();
    if (end && closed_) dispose(std::move(end));
    if (end) ends_.push_back(std::move(end));
  }
}

void Mesh::adopt(int rank, std::unique_ptr<InLink> in, std::unique_ptr<OutLink> out) {
  const MeshLock lock(*this);
  Peer& peer = peers_[rank];
  if (closed_ || !peer.fate.empty() || (in ? peer.in != nullptr : peer.out != nullptr)) return;
  const auto task = std::make_shared<Task>(node_->host().engine, shared_from_this(),
                                           [rank](Mesh& mesh) { mesh.service(rank); });
  if (in) {
    in->attach(task);
    peer.in = std::move(in);
    peer.in_task = task;
    linked_.push_back(rank);
    // Its sender learns by the link back that this rank has left in order.
    watch(rank);
    // Whoever is asleep already could not arm it.
    bell_->ring();
  } else {
    out->attach(task);
    peer.out = std::move(out);
    peer.out_task = task;
  }
  task->schedule();
}

void Mesh::service(int rank) {
  const MeshLock lock(*this);
  Peer& peer = peers_[rank];
  if (peer.in && !peer.hung_up && !peer.in->service()) peer.hung_up = true;
  if (peer.out && !peer.out->service()) {
    const std::string fault = peer.out->fault();
    peer.express = nullptr;
    peer.out.reset();
    rumours_.push_back({rank, !fault.empty(), fault.empty() ? "has ended" : "is lost: " + fault});
    tending_->schedule();
  }
  drain(rank);
  if (peer.out && peer.express == nullptr) {
    flush(rank);
    // Whoever is asleep already could not arm it.
    if (!peer.backlog.empty()) bell_->ring();
    if (has_far_peers_) node_->end_burst();
  }
}

/// For a link that has hung up, which rings for nobody.
void Mesh::drain(int rank) {
  Peer& peer = peers_[rank];
  for (std::uint64_t seen = ~epoch_; peer.in && peer.hung_up && seen != epoch_;) {
    seen = epoch_;
    take_from(rank, closed_);
  }
  fresh_work_ = fresh_work_ || starved_;
}

void Mesh::judge(const Rumour& rumour) {
  Peer& peer = peers_[rumour.rank];
  if (closed_) return;
  if (const auto left = rumour.heard + linger_limit - Clock::now();
      peer.in && !rumour.died && left.count() > 0) {
    // Its link will tell, unless it lives and only this rank's call cannot get through.
    rumours_.push_back(rumour);
    return tending_->schedule(left);
  }
  if (peer.in) {
    peer.hung_up = true;
    drain(rumour.rank);
    if (peer.in) return;
  }
  if (peer.fate.empty() || (rumour.died && !peer.left_in_order)) {
    end_rank(rumour.rank, rumour.died, rumour.how);
  }
}

void Mesh::end_rank(int rank, bool died, std::string how) {
  Peer& peer = peers_[rank];
  peer.left_in_order = peer.in && !died;
  peer.fate = std::move(how);
  peer.died = died;
  peer.wanted = true;
  peer.express = nullptr;
  peer.in.reset();
  peer.out.reset();
  std::erase(linked_, rank);
  stir();
  // The contexts first, since they have the words for it.
  for (const auto& [id, context] : contexts_) context->rank_ended(rank);
  drop_backlog(rank, Status::peer_lost);
}

void Mesh::drop_backlog(int rank, Status why) {
  for (auto& backlog = peers_[rank].backlog; !backlog.empty();) {
    Outgoing outgoing = std::move(backlog.front());
    backlog.pop_front();
    if (outgoing.consignor != nullptr) outgoing.consignor->gone(rank, outgoing.message, why);
  }
  std::erase(backlogged_, rank);
}

std::shared_ptr<Cancellable> Mesh::withdraw(Status /*why*/) noexcept {
  close();
  return nullptr;
}

void Mesh::close() noexcept {
  const bool in_order = std::uncaught_exceptions() == 0;
  std::vector<std::shared_ptr<Rendezvous>> ends;
  {
    const MeshLock lock(*this);
    if (std::exchange(closed_, true)) return;
    stir();
    for (Peer& peer : peers_) peer.express = nullptr;
    for (const auto& [id, context] : contexts_) context->shut();
    for (int other = 0; other < size(); ++other) {
      Peer& peer = peers_[other];
      drop_backlog(other, Status::closed);
      if (peer.out && in_order) peer.out->end();
      peer.out.reset();
      peer.in.reset();
    }
    linked_.clear();
    unclaimed_.clear();
    if (apart_) apart_->close();
    ends.swap(ends_);
  }
  for (const auto& end : ends) {
    if (in_order) end->retire();
    end->leave();
  }
  if (switchboard_) switchboard_->close();
  if (directory_) directory_->leave(in_order);
  node_->errands()->remove(*this);
}

}  // namespace tailrace::detail
