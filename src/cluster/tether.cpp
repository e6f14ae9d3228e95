#include "cluster/tether.hpp"

namespace tailrace::detail {

std::shared_ptr<Tether> Tether::start(const std::shared_ptr<Engine>& engine, os::Fd socket,
                                      Handlers handlers) {
  auto tether = std::make_shared<Tether>(std::move(socket), std::move(handlers));
  const std::lock_guard lock(tether->mutex_);
  tether->task_ = std::make_unique<Task>(engine, tether, &Tether::service);
  tether->task_->watch(tether->line_.socket(), true);
  return tether;
}

void Tether::service() {
  const std::lock_guard running(handlers_mutex_);
  std::unique_lock lock(mutex_);
  line_.flush();
  while (!hung_up_) {
    std::optional<Order> order;
    try {
      order = line_.receive_order();
    } catch (const Error& error) {
      fault_ = error.what();
    }
    hung_up_ = line_.hung_up() || !fault_.empty();
    if (!order) break;
    if (std::holds_alternative<Configure>(*order) || std::holds_alternative<Connect>(*order) ||
        std::holds_alternative<Start>(*order)) {
      steps_.push_back(std::move(*order));
    } else if (handlers_.order) {
      lock.unlock();
      handlers_.order(*order);
      lock.lock();
    }
  }
  changed_.notify_all();
  if (!hung_up_ || !handlers_.hung_up) return;
  lock.unlock();
  if (!std::exchange(told_of_hang_up_, true)) handlers_.hung_up();
  handlers_.orphaned();
  task_->schedule(std::chrono::seconds(1));
}

std::optional<Order> Tether::next_step() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return hung_up_ || !steps_.empty(); });
  if (steps_.empty()) return std::nullopt;
  Order step = std::move(steps_.front());
  steps_.pop_front();
  return step;
}

os::Fd Tether::take_attachment() {
  const std::lock_guard lock(mutex_);
  return line_.take_attachment();
}

void Tether::send(const Answer& answer) {
  const std::lock_guard lock(mutex_);
  line_.send(answer);
}

std::string Tether::stop() {
  {
    const std::lock_guard running(handlers_mutex_);
    handlers_ = {};
  }
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return hung_up_ || line_.flush(); });
  return fault_;
}

}  // namespace tailrace::detail
