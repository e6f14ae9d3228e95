#include "run/restart.hpp"

#include <algorithm>
#include <utility>

namespace tailrace::runner {

std::optional<std::chrono::milliseconds> RestartPolicy::after_death(Clock::duration lived,
                                                                    bool made_progress) {
  if (restarts_ == limit_) return std::nullopt;
  ++restarts_;
  if (made_progress || lived >= longest) wait_ = shortest;
  return std::exchange(wait_, std::min(2 * wait_, longest));
}

bool PoisonLedger::count_try(std::size_t device, const detail::MessageId& message,
                             std::uint32_t max_tries) {
  if (++tries_[{device, message}] != max_tries) return false;
  set_aside_.push_back({device, message, max_tries});
  return true;
}

}  // namespace tailrace::runner
