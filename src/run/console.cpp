#include "run/console.hpp"

#include <algorithm>
#include <cstdio>

#include "os/terminal.hpp"
#include "os/text.hpp"

namespace tailrace::runner {

void Console::remember(std::string_view line) {
  constexpr std::size_t most_lines = 100;
  constexpr std::size_t longest = 1000;
  if (latest_.size() == most_lines) latest_.pop_front();
  latest_.push_back({std::chrono::system_clock::now(), text::printable(line.substr(0, longest)) +
                                                           (line.size() > longest ? "..." : "")});
}

void Console::print(const std::string& line) {
  remember(line);
  erase_line();
  std::fputs((line + "\n").c_str(), stderr);
}

void Console::say(const std::string& text) { print("tailrace: " + text::printable(text)); }

void Console::say_once(const std::string& subject, const std::string& text) {
  constexpr std::size_t most_remembered = 4096;
  if (said_.size() == most_remembered) said_.clear();
  if (said_.insert(subject).second) say(text);
}

void Console::show(const std::vector<std::string>& mistakes) {
  for (const std::string& line : mistakes) print(line);
}

void Console::quote(const std::string& label, std::string_view lines, bool to_errors) {
  std::string all;
  while (!lines.empty()) {
    const std::string_view line = lines.substr(0, lines.find('\n'));
    all.append(text::printable(label)).append(text::printable(line)).append("\n");
    remember(label + std::string(line));
    lines.remove_prefix(std::min(line.size() + 1, lines.size()));
  }
  erase_line();
  std::FILE* const stream = to_errors ? stderr : stdout;
  std::fputs(all.c_str(), stream);
  std::fflush(stream);
}

void Console::draw_line(const std::string& text) {
  const std::optional<std::size_t> columns = os::terminal_columns();
  if (!columns) return;
  // A line that wrapped could not be drawn over.
  std::fputs(("\r" + text::printable(text).substr(0, *columns - 1) + "\x1b[K").c_str(), stderr);
  line_drawn_ = true;
}

void Console::erase_line() noexcept {
  if (line_drawn_) std::fputs("\r\x1b[K", stderr);
  line_drawn_ = false;
}

}  // namespace tailrace::runner
