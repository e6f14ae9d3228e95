#include "reorg/hub.hpp"

#include "channel/node_core.hpp"
#include "reorg/core.hpp"
#include "reorg/transition.hpp"

namespace tailrace::detail::reorg {
namespace {

/// Each look costs the application's core an interruption, so they thin out while they find
/// nothing.
constexpr Clock::duration soonest_look = std::chrono::microseconds(100);
constexpr Clock::duration rarest_look = std::chrono::milliseconds(2);

}  // namespace

std::shared_ptr<Hub> Hub::of(NodeCore& node) {
  Hub& hub = node.errands()->reorgs.get([&] {
    auto made = std::make_shared<Hub>(node);
    made->looking_in_ = std::make_unique<Task>(made->engine_, made, &Hub::look_in);
    made->settling_ = std::make_unique<Task>(made->engine_, made, &Hub::settle);
    made->retrying_ = std::make_unique<Task>(made->engine_, made, [](Hub& self) {
      const Lock lock(self.mutex);
      self.changed();
    });
    return made;
  });
  auto shared = hub.shared_from_this();
  if (!node.errands()->add(shared)) throw Error("a node that has been closed can have no reorg");
  return shared;
}

Hub::Hub(NodeCore& node) : engine_(node.host().engine), spinner_(node.spin()) {}

void Hub::add(const std::shared_ptr<Session>& session) {
  auto all = std::make_shared<Sessions>(*sessions_);
  all->push_back(session);
  sessions_ = std::move(all);
}

void Hub::remove(const Session& session) {
  auto all = std::make_shared<Sessions>(*sessions_);
  std::erase_if(*all, [&](const auto& one) { return one.get() == &session; });
  sessions_ = std::move(all);
}

void Hub::begin(std::shared_ptr<Transition> transition) {
  transitions_.push_back(std::move(transition));
  changed_course();
}

void Hub::changed() {
  changes_.store(changes_.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);
  if (sleepers_ != 0) woken_.notify_all();
  see_to_engine();
}

void Hub::changed_course() {
  if (!transitions_.empty()) settling_->schedule();
  changed();
}

void Hub::changed(const Session& session) { session.steady() ? changed() : changed_course(); }

void Hub::called() {
  called_ = true;
  see_to_engine();
}

void Hub::see_to_engine() {
  if (drivers_ != 0 || std::exchange(engine_due_, true)) return;
  look_in_after_ = soonest_look;
  looking_in_->schedule(called_ ? soonest_look : Clock::duration{});
}

void Hub::look_again_soon() const { retrying_->schedule(std::chrono::milliseconds(5)); }

void Hub::look(Lock& lock) {
  auto sessions = sessions_;
  lock.unlock();
  for (const auto& session : *sessions) session->courier()->look();
  sessions.reset();
  lock.lock();
}

/// One window of each session.
bool Hub::work(Lock& lock) {
  auto sessions = sessions_;
  bool worked = false;
  for (const auto& session : *sessions) {
    if (!session->work(lock)) continue;
    worked = true;
    changed(*session);
  }
  if (sessions == sessions_) return worked;
  // This may be the last handle to a session, and so to much else.
  lock.unlock();
  sessions.reset();
  lock.lock();
  return true;
}

void Hub::wait(Lock& lock, Deadline deadline, std::uint64_t seen) {
  const auto moved = [&] { return changes_.load(std::memory_order_relaxed) != seen; };
  auto sessions = sessions_;
  lock.unlock();
  const bool soon = spinner_.spin(deadline, 4, [&] {
    for (const auto& session : *sessions) session->courier()->look();
    return moved();
  });
  if (!soon) {
    for (const auto& session : *sessions) session->courier()->hand_over();
  }
  sessions.reset();
  lock.lock();
  ++sleepers_;
  if (deadline.is_never()) {
    woken_.wait(lock, moved);
  } else {
    woken_.wait_until(lock, deadline.time(), moved);
  }
  --sleepers_;
}

void Hub::look_in() {
  Lock lock(mutex);
  bool worked = false;
  while (drivers_ == 0 && work(lock)) {
    worked = true;
    look_in_after_ = soonest_look;
    if (!Engine::turn_has_time()) return looking_in_->schedule();
  }
  if (!worked) look_in_after_ = std::min(2 * look_in_after_, rarest_look);
  engine_due_ = std::exchange(called_, false);
  if (engine_due_) looking_in_->schedule(look_in_after_);
}

void Hub::settle() {
  std::vector<std::shared_ptr<Transition>> over;
  Lock lock(mutex);
  Clock::time_point due = Clock::time_point::max();
  std::erase_if(transitions_, [&](const auto& transition) {
    if (!transition->decide(due)) return false;
    over.push_back(transition);
    return true;
  });
  if (due != Clock::time_point::max()) settling_->schedule(due - Clock::now());
  lock.unlock();
  for (const auto& transition : over) transition->conclude();
}

std::shared_ptr<Cancellable> Hub::withdraw(Status /*why*/) noexcept {
  Lock lock(mutex);
  closed_ = true;
  const auto all = cores;
  lock.unlock();
  for (const auto& core : all) core->destroy("closed its node");
  return nullptr;
}

}  // namespace tailrace::detail::reorg
