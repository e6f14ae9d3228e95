#include "group/port.hpp"

#include <thread>

#include "group/group_core.hpp"
#include "os/identity.hpp"
#include "os/text.hpp"

namespace tailrace::detail {
namespace {

/// The mesh's lock guards it, but for the handlers, which belong to the thread that is `running_`.
class MeshPort final : public MeshContext,
                       public Chore,
                       public Consignor,
                       public std::enable_shared_from_this<MeshPort> {
 public:
  MeshPort(const Team& team, std::uint64_t id, Port::Handlers handlers)
      : mesh_(team.tenure->mesh),
        team_(&team),
        id_(id),
        handlers_(std::move(handlers)),
        told_(team.size()) {}

  void arrive(int from, Message& message) override {
    const int rank = team_->rank_of(from);
    if (rank < 0) return;
    address_frame(message[0].header, 0, GroupFrame::port);
    add({Event::Kind::message, rank, std::move(message)});
  }

  void rank_ended(int job_rank) override {
    const int rank = team_->rank_of(job_rank);
    if (rank < 0 || told_[rank]) return;
    told_[rank] = true;
    add({Event::Kind::ended,
         rank,
         {},
         team_->absence(rank, mesh_->fate(job_rank)),
         mesh_->died(job_rank)});
  }

  void shut() override { add({Event::Kind::closed}); }

  void gone(int to, Message& message, Result<> outcome) override {
    if (outcome.status() != Status::too_large) return;
    address_frame(message[0].header, 0, GroupFrame::port);
    add({Event::Kind::unsent, team_->rank_of(to), std::move(message), std::move(outcome)});
  }

  void run(MeshLock& lock) override {
    if (running_ != std::thread::id()) return;
    // A handler may close the port, and let go of it.
    auto self = shared_from_this();
    running_ = std::this_thread::get_id();
    batch_.swap(events_);
    lock.unlock();
    for (Event& event : batch_) {
      if (!closed_.load(std::memory_order_relaxed)) handle(event);  // Relaxed: close() waits.
    }
    batch_.clear();
    lock.lock();
    running_ = {};
    mesh_->stir();
    if (closed_) {
      drop_handlers();
      mesh_->dispose(std::move(self));
    } else if (!events_.empty()) {
      mesh_->schedule(*this);
    }
  }

  void close() noexcept {
    MeshLock lock(*mesh_);
    closed_ = true;
    if (std::exchange(attached_, false)) {
      mesh_->detach(id_, handlers_.drops_late);
      mesh_->unschedule(*this);
      mesh_->disown(*this);
      mesh_->end_errand(false);
      events_.clear();
    }
    while (running_ != std::thread::id() && running_ != std::this_thread::get_id()) {
      const MeshUnlock unlocked(lock);
      os::yield();
    }
    if (running_ == std::thread::id()) drop_handlers();
  }

  bool attach() {
    const MeshLock lock(*mesh_);
    attached_ = mesh_->attach(id_, *this);
    if (attached_) mesh_->begin_errand();
    return attached_;
  }

  Result<> send(int to, Message& message) {
    const MeshLock lock(*mesh_);
    if (Result<> there = state_of(to); !there) return there;
    address_frame(message[0].header, id_, GroupFrame::port);
    mesh_->post(team_->members[to], message, this);
    return {};
  }

  /// Locked.
  Result<> state_of(int rank) const {
    if (closed_ || mesh_->closed()) return Status::closed;
    const std::string& fate = mesh_->fate(team_->members[rank]);
    return fate.empty() ? Result<>() : team_->absence(rank, fate);
  }

 private:
  struct Event {
    enum class Kind : std::uint8_t { message, ended, unsent, closed };
    Kind kind;
    int rank = 0;
    Message message{};
    Result<> why{};
    bool died = false;
  };

  void add(Event&& event) {
    if (closed_) return;
    events_.push_back(std::move(event));
    if (running_ == std::thread::id()) mesh_->schedule(*this);
  }

  void handle(Event& event) {
    if (event.kind == Event::Kind::message) {
      handlers_.message(event.rank, std::move(event.message));
    } else if (event.kind == Event::Kind::ended) {
      if (handlers_.ended) handlers_.ended(event.rank, event.died, event.why);
    } else if (event.kind == Event::Kind::unsent) {
      if (handlers_.unsent) handlers_.unsent(event.rank, std::move(event.message), event.why);
    } else {
      if (handlers_.closed) handlers_.closed();
      closed_ = true;
    }
  }

  void drop_handlers() {
    mesh_->dispose(std::make_shared<Port::Handlers>(std::exchange(handlers_, {})));
  }

  const std::shared_ptr<Mesh> mesh_;
  const Team* const team_;  ///< Not used once the port has closed.
  const std::uint64_t id_;
  Port::Handlers handlers_;
  std::vector<bool> told_;
  std::vector<Event> events_, batch_;
  std::thread::id running_;
  bool attached_ = false;
  std::atomic<bool> closed_{false};
};

/// What the user of a port holds. Only it keeps the rank in its job.
class PortHandle final : public Port {
 public:
  PortHandle(const Team& group, std::uint64_t id, Handlers handlers)
      : team_(std::make_shared<Team>(group.tenure, id, group.members)),
        mesh_(group.mesh),
        port_(std::make_shared<MeshPort>(*team_, id, std::move(handlers))) {}
  ~PortHandle() override {
    if (inherited()) {
      abandon(port_);
      abandon(team_);
    } else {
      port_->close();
    }
  }

  bool attach() { return port_->attach(); }
  void close() noexcept override {
    if (!inherited()) port_->close();
  }

  int rank() const noexcept override { return team_->rank; }
  int size() const noexcept override { return team_->size(); }
  int host_of(int other) const noexcept override { return team_->hosts[other]; }
  const std::shared_ptr<NodeCore>& node() const noexcept override { return mesh_.node(); }

  Result<> send(int to, Message&& message) override {
    team_->check(to, "receiver");
    if (message.empty() || message.size() > Message::part_limit) {
      throw Error("a message must have 1 to 32768 parts");
    }
    return inherited() ? Status::closed : port_->send(to, message);
  }

  Result<> watch(int other) override {
    team_->check(other, "rank");
    if (inherited()) return Status::closed;
    const MeshLock lock(mesh_);
    mesh_.watch(team_->members[other]);
    return port_->state_of(other);
  }

  bool wait(Deadline deadline, const std::function<bool()>& done) override {
    if (inherited()) return done();
    MeshLock lock(mesh_);
    for (bool in_time = true;;) {
      const std::uint64_t seen = mesh_.epoch();
      {
        const MeshUnlock unlocked(lock);
        if (done()) return true;
      }
      if (!in_time || mesh_.closed()) return false;
      in_time = mesh_.epoch() == seen ? mesh_.advance(lock, deadline) : !deadline.passed();
    }
  }

  void hurry() override {
    if (inherited()) return;
    const MeshLock lock(mesh_);
    mesh_.hurry(false);
  }

 private:
  bool inherited() const noexcept { return mesh_.node()->inherited(); }

  std::shared_ptr<const Team> team_;
  Mesh& mesh_;
  std::shared_ptr<MeshPort> port_;
};

}  // namespace

std::shared_ptr<Port> Port::open(const Group& group, std::string_view name, Handlers handlers) {
  const GroupCore* const core = GroupAccess::usable(group);
  if (core == nullptr) throw Error("this group belongs to the parent process");
  const std::uint64_t id = stir_in(os::fingerprint(name), core->team.id);
  auto port = std::make_shared<PortHandle>(core->team, id, std::move(handlers));
  if (!port->attach()) throw Error(text::quoted(name) + " is open on this group already");
  return port;
}

}  // namespace tailrace::detail
