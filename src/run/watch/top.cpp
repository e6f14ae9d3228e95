#include "run/watch/top.hpp"

#include <array>
#include <cstdio>
#include <limits>
#include <optional>
#include <thread>

#include "os/screen.hpp"
#include "run/console.hpp"
#include "run/desk_client.hpp"

namespace tailrace::runner {
namespace {

/// Gives nothing once a run that has been seen has ended.
class StatusSource {
 public:
  explicit StatusSource(std::string domain) : domain_(std::move(domain)) {}

  std::optional<std::string> next() {
    try {
      const Reply reply = ask_run(domain_, {Request::status});
      if (reply.exit_status != 0) throw Error(reply.text);
      seen_ = true;
      return reply.text;
    } catch (const InputError&) {
      if (!seen_) throw;
      return std::nullopt;
    }
  }

 private:
  const std::string domain_;
  bool seen_ = false;
};

std::string paint(const std::vector<TopLine>& lines) {
  constexpr std::array looks{"", "\x1b[7m", "\x1b[1;33m", "\x1b[1;31m"};
  std::string all = "\x1b[H";
  for (const TopLine& line : lines) {
    all += &line == lines.data() ? "" : "\r\n";
    all += std::string("\x1b[K") + looks.at(line.look) + line.text + "\x1b[m";
  }
  return all;
}

/// Each returns whether it was the run that ended.
bool show_on_screen(StatusSource& source, const TopOptions& options) {
  std::optional<std::string> status = source.next();
  os::Screen screen;
  std::string silence;
  for (std::uint64_t shown = 1; status; ++shown) {
    const Deadline next = options.interval;
    for (bool redraw = true; redraw;) {
      const auto [columns, rows] = screen.size();
      std::vector<TopLine> lines = lay_out_top(*status, columns, rows);
      if (!silence.empty()) lines.front() = {silence.substr(0, columns), TopLine::alarm};
      lines.resize(rows);
      screen.write(paint(lines));
      const os::Screen::Event event = screen.wait(next);
      if (event == os::Screen::Event::quit) return false;
      redraw = event == os::Screen::Event::redraw;
    }
    if (shown == options.count) return false;
    try {
      status = source.next();
      silence.clear();
    } catch (const Error& error) {
      silence = error.what();
    }
  }
  return true;
}

bool show_in_snapshots(StatusSource& source, const TopOptions& options) {
  constexpr std::size_t unlimited = std::numeric_limits<std::uint32_t>::max();
  for (std::uint64_t shown = 1;; ++shown) {
    const std::optional<std::string> status = source.next();
    if (!status) return true;
    std::string all = shown == 1 ? "" : "\n";
    for (const TopLine& line : lay_out_top(*status, unlimited, unlimited)) all += line.text + "\n";
    if (std::fputs(all.c_str(), stdout) < 0 || std::fflush(stdout) != 0)
      os::fail("cannot write to standard output");
    if (shown == options.count) return false;
    std::this_thread::sleep_for(options.interval);
  }
}

}  // namespace

int show_top(const TopOptions& options) {
  if (options.interval < std::chrono::milliseconds(100) ||
      options.interval > std::chrono::hours(24))
    throw InputError("--interval must be from 100ms to 24h");
  StatusSource source(options.domain.empty() ? only_live_run() : options.domain);
  if ((os::Screen::possible() ? show_on_screen : show_in_snapshots)(source, options))
    Console().say("the run has ended");
  return 0;
}

}  // namespace tailrace::runner
