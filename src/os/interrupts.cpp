#include "os/interrupts.hpp"

#include <atomic>
#include <cerrno>

namespace tailrace::os {
namespace {

constexpr std::array interrupting_signals{SIGINT, SIGTERM};

std::atomic<const Bell*> interrupt_bell{nullptr};
std::atomic<int> interrupts_seen{0};

void note_interrupt(int /*number*/) {
  const int saved = errno;
  ++interrupts_seen;
  if (const Bell* const bell = interrupt_bell) bell->ring();
  errno = saved;
}

}  // namespace

Interrupts::Interrupts() {
  interrupts_seen = 0;
  interrupt_bell = &bell_;
  struct sigaction action{};
  action.sa_handler = note_interrupt;
  action.sa_flags = SA_RESTART;
  for (std::size_t at = 0; at < before_.size(); ++at) {
    ::sigaction(interrupting_signals.at(at), &action, &before_.at(at));
  }
}

Interrupts::~Interrupts() {
  for (std::size_t at = 0; at < before_.size(); ++at) {
    ::sigaction(interrupting_signals.at(at), &before_.at(at), nullptr);
  }
  interrupt_bell = nullptr;
}

int Interrupts::count() noexcept { return interrupts_seen; }

}  // namespace tailrace::os
