#pragma once

#include <termios.h>

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <tailrace/deadline.hpp>
#include <utility>

#include "os/fd.hpp"

namespace tailrace::os {

/// The whole of the terminal on standard output, for as long as this lives. It is given back as it
/// was, also while the process is suspended. For the program only, since it takes signals for good.
class Screen {
 public:
  enum class Event : std::uint8_t { timeout, redraw, quit };

  /// Whether standard output is a terminal that can be drawn on.
  static bool possible();

  Screen();
  Screen(const Screen&) = delete;
  Screen& operator=(const Screen&) = delete;
  ~Screen() { leave(); }

  /// Columns and rows.
  static std::pair<std::size_t, std::size_t> size() noexcept;
  static void write(std::string_view bytes) noexcept;
  /// The key 'q' quits, as do a hang-up and the signals that ask a process to end.
  Event wait(Deadline deadline);

 private:
  void enter() noexcept;
  void leave() noexcept;

  Fd signals_;
  termios before_{};
  bool has_keys_ = false;
};

}  // namespace tailrace::os
