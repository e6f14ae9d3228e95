#pragma once

#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace tailrace::runner {

/// Standard error, shared between messages and a line that is redrawn in place. Whatever it is
/// given is shown as text, and a failure to write is ignored.
class Console {
 public:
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

  /// Does nothing unless standard error is a terminal.
  void draw_line(const std::string& text);
  void erase_line() noexcept;

 private:
  void print(const std::string& line);

  std::set<std::string> said_;
  bool line_drawn_ = false;
};

}  // namespace tailrace::runner
