// The orders that a device's own thread has to obey, between two calls of its hooks.

#include "device/session.hpp"
#include "device/timing.hpp"

namespace tailrace::detail {

void Session::do_chores(Device& device) {
  for (const Order& chore : orders_.take_chores()) {
    if (const auto* const pause = std::get_if<Pause>(&chore)) {
      set_paused(pause->paused && context_.declared.produces);
      orders_.tether().send(Obeyed{pause->errand});
    } else if (const auto* const option = std::get_if<SetOption>(&chore)) {
      orders_.tether().send(Obeyed{option->errand, set_option(device, *option)});
    } else if (const auto* const step = std::get_if<RunStep>(&chore)) {
      take_step(device, *step);
    }
  }
  if (orders_.draining()) set_paused(false);
}

/// A paused source counts as held back, or its open frames would be closed as incomplete.
void Session::set_paused(bool paused) {
  if (paused == pause_.has_value()) return;
  if (paused) {
    paused_at_ = Clock::now();
    pause_.emplace(node_->stalls());
  } else {
    pause_.reset();
    counters_.paused_ns.add(nanoseconds_since(paused_at_));
  }
}

/// Returns why the device refused, or "".
std::string Session::set_option(Device& device, const SetOption& order) {
  auto before = context_.plan.options;
  context_.plan.options[order.key] = order.setting;
  try {
    device.on_option(order.key);
    return "";
  } catch (const InputError& error) {
    context_.plan.options = std::move(before);
    return error.what();
  }
}

void Session::wait_for_chores(Deadline deadline) {
  const Spell resting(counters_.idle_ns, &counters_.resting_ns);
  while (!orders_.has_chores() && !deadline.passed()) sleep_until(deadline);
}

}  // namespace tailrace::detail
