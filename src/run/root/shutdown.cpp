#include "run/root/shutdown.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace tailrace::runner {

void Shutdown::drain() {
  if (herald_.state().ending != Ending::none) return;
  last_progress_ = progress();
  give_up_at_ = Deadline(patience_).time();
  herald_.decree(WindUp{Ending::draining});
}

void Shutdown::cancel() {
  if (!herald_.state().dismissing()) herald_.decree(WindUp{Ending::cancelled});
}

void Shutdown::stop(const std::string& why) {
  constexpr std::size_t most_named = 16;
  if (herald_.state().ending == Ending::stopped) return;
  std::string left;
  std::size_t count = 0;
  for (const auto& [id, record] : census_.records()) {
    if (!record.ended() && ++count <= most_named) left += (left.empty() ? "" : ", ") + record.name;
  }
  if (count > most_named) left += fmt::format(" and {} more", count - most_named);
  console_.say(fmt::format("{}; stopping {} at once", why, left));
  herald_.decree(WindUp{Ending::stopped});
}

void Shutdown::wind_down(const std::string& text) {
  const bool started = herald_.state().started();
  // Each of a launcher's ranks reports the same Ctrl-C.
  console_.say_once("winding down", started ? text : "interrupted during start-up");
  started ? drain() : cancel();
}

std::uint64_t Shutdown::progress() const {
  refresh_();
  std::uint64_t total = 0;
  for (const auto& [id, record] : census_.records())
    total += record.counters.progress() + (record.ended() ? 1 : 0);
  return total;
}

Clock::time_point Shutdown::tick() {
  constexpr std::chrono::milliseconds progress_check{250};
  if (herald_.state().ending != Ending::draining) return Clock::time_point::max();
  const Clock::time_point now = Clock::now();
  if (now < next_check_) return next_check_;
  if (const std::uint64_t moved = progress(); std::exchange(last_progress_, moved) != moved) {
    give_up_at_ = Deadline(patience_).time();
  } else if (now >= give_up_at_) {
    stop(fmt::format("the drain has made no progress for {:g} s",
                     std::chrono::duration<double>(patience_).count()));
  }
  return next_check_ = std::min(give_up_at_, now + progress_check);
}

}  // namespace tailrace::runner
