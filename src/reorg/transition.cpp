#include "reorg/transition.hpp"

#include <fmt/core.h>

#include "os/text.hpp"
#include "reorg/core.hpp"

namespace tailrace::detail::reorg {

Transition::Transition(std::shared_ptr<Hub> hub, Way way, Deadline deadline)
    : PromiseOf(hub->engine()), hub_(std::move(hub)), way_(way), deadline_(deadline) {}

Future<> Transition::begin(const std::shared_ptr<Hub>& hub, const std::shared_ptr<Core>& only,
                           Way way, Deadline deadline) {
  const auto transition = std::make_shared<Transition>(hub, way, deadline);
  const std::lock_guard setup(hub->setup);
  Hub::Lock lock(hub->mutex);
  transition->choose(only);
  if (way == Way::connect) {
    lock.unlock();
    transition->open_all(!only);
    lock.lock();
  } else {
    for (const Party& party : transition->parties_) party.core->begin_disconnecting();
  }
  if (transition->parties_.empty()) {
    transition->fail(std::move(transition->first_failure_));
  } else {
    hub->begin(transition);
  }
  return FutureAccess::wrap<void>(transition);
}

Result<> Transition::run(const std::shared_ptr<Hub>& hub, const std::shared_ptr<Core>& only,
                         Way way, Deadline deadline) {
  if (Engine::on_any_thread()) {
    throw Error(
        "a callback must not wait for a reorg to connect or disconnect: use the async_ call");
  }
  return begin(hub, only, way, deadline).get();
}

void Transition::choose(const std::shared_ptr<Core>& only) {
  if (hub_->closed() || (only && only->stage() == Core::Stage::destroyed)) {
    first_failure_ = Status::closed;
    return;
  }
  for (const auto& core : hub_->cores) {
    const std::string name = text::quoted(core->name());
    const Core::Stage stage = core->stage();
    if (stage != Core::Stage::created && core->together() == bool(only)) {
      throw Error(fmt::format(
          "reorg {} was connected {}: a node cannot mix the calls for one reorg with those for all",
          name, only ? "with all of the node's" : "by itself"));
    }
    if (only && core != only) continue;
    if (stage == Core::Stage::connecting || stage == Core::Stage::disconnecting) {
      throw Error(fmt::format("reorg {} is still {}: wait for that call or its future first", name,
                              stage == Core::Stage::connecting ? "connecting" : "disconnecting"));
    }
    const bool connected = stage == Core::Stage::connected;
    if (only && connected && way_ == Way::connect) {
      throw Error(fmt::format("reorg {} is connected already", name));
    }
    if (connected == (way_ == Way::disconnect)) parties_.push_back({core});
  }
}

/// No peer hears of any before all have their memory.
void Transition::open_all(bool together) {
  const auto undo = [&] {
    for (const Party& party : std::exchange(parties_, {})) party.core->reset();
  };
  try {
    for (const Party& party : parties_) {
      first_failure_ = party.core->prepare(together);
      if (!first_failure_) return undo();
    }
    for (const Party& party : parties_) party.core->open();
  } catch (...) {
    undo();
    throw;
  }
}

bool Transition::decide(Clock::time_point& due) {
  bool all_over = true;
  for (Party& party : parties_) {
    if (party.over) continue;
    Session* const session = party.core->session();
    std::optional<Result<>> result = Result<>(Status::closed);
    if (session != nullptr) {
      result = way_ == Way::connect ? session->connecting(deadline_, due)
                                    : session->disconnecting(deadline_);
    }
    if (!result && withdrawn_) {
      session->fail(Status::cancelled, session->own_label() + " gave up waiting");
      result = session->failure();
    }
    party.over = result.has_value();
    all_over = all_over && party.over;
    if (result && first_failure_) first_failure_ = std::move(*result);
  }
  if (!all_over && (way_ == Way::disconnect || first_failure_)) {
    due = std::min(due, deadline_.time());
    return false;
  }
  return true;
}

void Transition::conclude() {
  if (way_ == Way::connect && first_failure_) {
    const Hub::Lock lock(hub_->mutex);
    for (const Party& party : parties_) party.core->note_connected();
  } else {
    const std::lock_guard setup(hub_->setup);
    for (const Party& party : parties_) {
      party.core->reset(way_ == Way::connect ? "gave up, since " + first_failure_.reason() : "");
    }
  }
  parties_.clear();
  fail(std::move(first_failure_));
}

std::shared_ptr<Cancellable> Transition::withdraw(Status /*why*/) noexcept {
  const Hub::Lock lock(hub_->mutex);
  withdrawn_ = true;
  hub_->changed_course();
  return nullptr;
}

}  // namespace tailrace::detail::reorg
