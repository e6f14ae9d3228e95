#include <fmt/core.h>

#include <algorithm>

#include "channel/node_core.hpp"
#include "channel/receive_end.hpp"
#include "channel/send_end.hpp"

namespace tailrace {

struct Poller::State {
  State() = default;
  State(const State&) = delete;
  ~State() {
    for (auto& end : ends) {
      if (end && end->inherited()) detail::abandon(end);
    }
  }

  std::size_t add(std::shared_ptr<detail::End> end) {
    if (!end || end->inherited()) throw Error("cannot poll a channel that is not this process's");
    events.watch(end->bell().descriptor());
    if (!spinner) spinner.emplace(end->node().spin());
    ends.push_back(std::move(end));
    return ends.size() - 1;
  }

  bool find_ready(bool arm) {
    for (std::size_t tries = ends.size(); tries > 0; --tries) {
      if (++turn >= ends.size()) turn = 0;
      if (ends[turn] && ends[turn]->ready(arm)) return true;
    }
    return false;
  }

  os::EventSet events;
  std::optional<detail::Spinner> spinner;
  std::vector<std::shared_ptr<detail::End>> ends;
  std::size_t turn = 0;
};

Poller::Poller() : state_(std::make_unique<State>()) {}
Poller::Poller(Poller&& other) noexcept = default;
Poller& Poller::operator=(Poller&& other) noexcept = default;
Poller::~Poller() = default;

std::size_t Poller::add(Receiver& receiver) {
  return state_->add(detail::ChannelAccess::end(receiver));
}

std::size_t Poller::add(Sender& sender) { return state_->add(detail::ChannelAccess::end(sender)); }

void Poller::remove(std::size_t number) {
  auto& ends = state_->ends;
  if (number >= ends.size() || !ends[number]) {
    throw Error(fmt::format("the poller has no channel numbered {}", number));
  }
  const auto end = std::move(ends[number]);
  if (std::find(ends.begin(), ends.end(), end) == ends.end()) {
    state_->events.unwatch(end->bell().descriptor());
  }
}

Result<std::size_t> Poller::wait(Deadline deadline) {
  State& state = *state_;
  if (std::count(state.ends.begin(), state.ends.end(), nullptr) == std::ssize(state.ends)) {
    return Result<>(Status::closed, "the poller has no channels");
  }
  const auto look = [&] { return state.find_ready(false); };
  if (!look()) {
    if (deadline.is_immediate()) return Result<>(Status::would_block);
    for (bool found = state.spinner->spin(deadline, 1, look); !found && !state.find_ready(true);) {
      if (deadline.passed()) return Result<>(Status::timeout);
      state.events.wait(deadline);
    }
  }
  return std::size_t{state.turn};
}

}  // namespace tailrace
