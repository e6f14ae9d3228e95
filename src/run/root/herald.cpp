#include "run/root/herald.hpp"

#include <algorithm>

namespace tailrace::runner {

void Herald::decree(const Decree& decree) {
  apply(decree, state_);
  tree_.broadcast(pack(decree));
}

void Herald::decree(const Decree& decree, Handlers handlers) {
  apply(decree, state_);
  const Clock::time_point late_at = Deadline(handlers.patience).time();
  errands_.push_back({std::move(handlers), tree_.ask(pack(decree)), late_at, true});
}

void Herald::when_all_know(std::function<void()> then) {
  errands_.push_back(
      {{[call = std::move(then)](const Done& /*all*/) { call(); }}, tree_.received()});
}

// A handler may add an errand, at the end.
Clock::time_point Herald::tick() {
  Clock::time_point next = Clock::time_point::max();
  for (auto errand = errands_.begin(); errand != errands_.end();) {
    const std::optional<Done> all = errand->asks ? tree_.answer_of_all(errand->broadcast) : Done{};
    bool keeps = !all || !tree_.all_have(errand->broadcast);
    if (!keeps) {
      errand->handlers.done(*all);
    } else if (Clock::now() >= errand->late_at) {
      errand->late_at = Clock::time_point::max();
      keeps = errand->handlers.late();
    }
    if (keeps) next = std::min(next, errand->late_at);
    if (!keeps && errand->asks) tree_.close_question(errand->broadcast);
    errand = keeps ? std::next(errand) : errands_.erase(errand);
  }
  return next;
}

}  // namespace tailrace::runner
