#include "os/screen.hpp"

#include <poll.h>
#include <pthread.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>

#include "os/identity.hpp"

namespace tailrace::os {

bool Screen::possible() { return ::isatty(STDOUT_FILENO) == 1 && environment("TERM") != "dumb"; }

Screen::Screen() {
  sigset_t watched;
  sigemptyset(&watched);
  for (const int number : {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGWINCH, SIGTSTP})
    sigaddset(&watched, number);
  signals_ = Fd::open([&] { return ::signalfd(-1, &watched, SFD_CLOEXEC | SFD_NONBLOCK); });
  if (!signals_) fail("cannot watch for signals");
  ::pthread_sigmask(SIG_BLOCK, &watched, nullptr);
  enter();
}

void Screen::enter() noexcept {
  has_keys_ = ::tcgetattr(STDIN_FILENO, &before_) == 0;
  termios unbuffered = before_;
  unbuffered.c_lflag &= ~static_cast<tcflag_t>(ICANON | ECHO);
  unbuffered.c_cc[VMIN] = 1;
  unbuffered.c_cc[VTIME] = 0;
  if (has_keys_) ::tcsetattr(STDIN_FILENO, TCSANOW, &unbuffered);
  // The other screen, with no cursor and no wrapping.
  write("\x1b[?1049h\x1b[?25l\x1b[?7l");
}

void Screen::leave() noexcept {
  write("\x1b[?7h\x1b[?25h\x1b[?1049l");
  if (has_keys_) ::tcsetattr(STDIN_FILENO, TCSANOW, &before_);
}

std::pair<std::size_t, std::size_t> Screen::size() noexcept {
  winsize size{};
  if (::ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) != 0 || size.ws_col == 0 || size.ws_row == 0)
    return {80, 24};
  return {size.ws_col, size.ws_row};
}

void Screen::write(std::string_view bytes) noexcept {
  for (ssize_t written = 0;
       !bytes.empty() && (written = ::write(STDOUT_FILENO, bytes.data(), bytes.size())) > 0;)
    bytes.remove_prefix(written);
}

Screen::Event Screen::wait(Deadline deadline) {
  do {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline.time() - Clock::now());
    std::array<pollfd, 2> watched{
        {{signals_.get(), POLLIN, 0}, {has_keys_ ? STDIN_FILENO : -1, POLLIN, 0}}};
    ::poll(watched.data(), watched.size(),
           static_cast<int>(std::clamp<std::int64_t>(left.count(), 0, 60000)));
    if (signalfd_siginfo info{}; ::read(signals_.get(), &info, sizeof info) > 0) {
      if (info.ssi_signo == SIGWINCH) return Event::redraw;
      if (info.ssi_signo != SIGTSTP) return Event::quit;
      leave();
      std::raise(SIGSTOP);
      enter();
      return Event::redraw;
    }
    char key = 0;
    if (watched[1].revents != 0 && (::read(STDIN_FILENO, &key, 1) <= 0 || key == 'q'))
      return Event::quit;
  } while (!deadline.passed());
  return Event::timeout;
}

}  // namespace tailrace::os
