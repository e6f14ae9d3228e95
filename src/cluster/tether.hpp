#pragma once

// A device's end of its line. The engine reads it, so that orders are obeyed even while the device
// computes; the steps of the life cycle are queued for the device's own thread. Thread-safe.

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <optional>

#include "cluster/line.hpp"
#include "progress/engine.hpp"

namespace tailrace::detail {

class Tether {
 public:
  /// These run on the engine's thread, and never after stop() has returned.
  struct Handlers {
    std::function<void(const Order&)> order;
    std::function<void()> hung_up;
    /// Called now and then, from the hang-up on.
    std::function<void()> orphaned;
  };

  static std::shared_ptr<Tether> start(const std::shared_ptr<Engine>& engine, os::Fd socket,
                                       Handlers handlers);
  Tether(os::Fd socket, Handlers handlers)
      : handlers_(std::move(handlers)), line_(std::move(socket)) {}

  /// Waits for Configure, Connect or Start. Gives nothing once the line has hung up.
  std::optional<Order> next_step();
  os::Fd take_attachment();
  void send(const Answer& answer);
  /// Waits until all answers have gone. Returns why the line broke, if it did.
  std::string stop();

 private:
  void service();

  std::mutex handlers_mutex_;
  Handlers handlers_;
  bool told_of_hang_up_ = false;

  std::mutex mutex_;
  std::condition_variable changed_;
  Line line_;
  std::deque<Order> steps_;
  bool hung_up_ = false;
  std::string fault_;
  std::unique_ptr<Task> task_;
};

}  // namespace tailrace::detail
