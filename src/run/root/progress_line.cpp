#include "run/root/progress_line.hpp"

#include <fmt/core.h>

#include "os/terminal.hpp"
#include "os/text.hpp"
#include "run/root/outcome.hpp"

namespace tailrace::runner {

ProgressLine::ProgressLine(const Topology& topology, const Census& census, std::string domain,
                           Console& console, std::function<void()> refresh)
    : topology_(topology),
      census_(census),
      domain_(std::move(domain)),
      console_(console),
      refresh_(std::move(refresh)),
      on_terminal_(os::terminal_columns().has_value()) {}

Clock::time_point ProgressLine::tick() {
  using Seconds = std::chrono::duration<double>;
  constexpr std::chrono::milliseconds interval{250};
  if (!on_terminal_) return Clock::time_point::max();
  const Clock::time_point now = Clock::now();
  if (now < drawn_ + interval) return drawn_ + interval;

  refresh_();
  const Totals totals = add_up(topology_, census_);
  const double rate = static_cast<double>(totals.bytes_produced - bytes_when_drawn_) /
                      Seconds(now - drawn_).count();
  std::string line = fmt::format("{}  {:.0f} s  {}  {}/s", domain_, Seconds(now - began_).count(),
                                 text::bytes(totals.bytes_produced),
                                 text::bytes(static_cast<std::uint64_t>(rate)));
  const auto mention = [&](const char* what, std::uint64_t count) {
    if (count > 0) line += fmt::format("  {} {}", what, count);
  };
  mention("frames", totals.complete_frames + totals.incomplete_frames);
  mention("incomplete", totals.incomplete_frames);
  mention("lost", totals.lost);
  mention("dropped", totals.dropped);
  mention("restarts", totals.restarts);
  console_.draw_line(line);

  drawn_ = now;
  bytes_when_drawn_ = totals.bytes_produced;
  return now + interval;
}

}  // namespace tailrace::runner
