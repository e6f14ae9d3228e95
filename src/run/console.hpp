#pragma once

#include <chrono>
#include <deque>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace tailrace::runner {

/// Standard error, shared between messages and a line that is redrawn in place. Whatever it is
/// given is shown as text, and a failure to write is ignored.
class Console {
 public:
  struct Line {
    std::chrono::system_clock::time_point time;
    std::string text;
  };

  Console() = default;
  Console(const Console&) = delete;
  Console& operator=(const Console&) = delete;
  ~Console() { erase_line(); }

  void say(const std::string& text);
  /// As say(), unless it has been called with this `subject` before.
  void say_once(const std::string& subject, const std::string& text);
  /// Lines from Mistakes::take().
  void show(const std::vector<std::string>& mistakes);
  /// Puts the label before each of a device's lines, and writes them where the device did.
  void quote(const std::string& label, std::string_view lines, bool to_errors);

  /// The last few that it has written, oldest first. Long ones are cut short.
  const std::deque<Line>& latest() const noexcept { return latest_; }

  /// Does nothing unless standard error is a terminal.
  void draw_line(const std::string& text);
  void erase_line() noexcept;

 private:
  void print(const std::string& line);
  void remember(std::string_view line);

  std::set<std::string> said_;
  std::deque<Line> latest_;
  bool line_drawn_ = false;
};

}  // namespace tailrace::runner
