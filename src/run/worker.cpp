#include "run/worker.hpp"

#include <algorithm>
#include <atomic>
#include <csignal>

#include "cluster/line.hpp"
#include "device/runtime.hpp"
#include "os/signals.hpp"
#include "stock/catalogue.hpp"

namespace tailrace::runner {
namespace {

constexpr int still_running = -1;

std::atomic<bool> abandoned{false};

}  // namespace

/// An abandoned thread outlives its Worker. The thread takes `line`, and as it ends sets `status`
/// and then rings; the supervisor only reads `status`.
struct Worker::Shared {
  os::Fd line;
  std::shared_ptr<const os::Bell> ended;
  std::atomic<int> status{still_running};
};

Worker::Worker(const DeviceSpec& device, const std::string& name, os::Fd line,
               const os::Surroundings& surroundings, std::shared_ptr<const os::Bell> thread_ended) {
  if (thread_ended) {
    shared_ = std::make_shared<Shared>();
    shared_->line = std::move(line);
    shared_->ended = std::move(thread_ended);
    constexpr std::size_t thread_name_limit = 15;
    thread_ = os::start_quiet_thread(
        name.substr(0, thread_name_limit).c_str(), [shared = shared_, type = device.stock->type] {
          shared->status = detail::serve_device(type, std::move(shared->line));
          shared->ended->ring();
        });
  } else if (device.stock != nullptr) {
    process_.emplace(os::own_program,
                     std::vector<std::string>{"tailrace", device_subcommand,
                                              std::string(device.stock->name), name},
                     line, detail::line_variable, surroundings);
  } else {
    process_.emplace(device.program, device.command, line, detail::line_variable, surroundings);
  }
}

Worker::~Worker() { kill(); }

void Worker::kill() noexcept {
  if (process_) return process_->kill();
  if (!thread_.joinable()) return;
  thread_.detach();
  abandoned = true;
  shared_->ended->ring();
}

std::optional<os::Exit> Worker::poll_exit() {
  if (process_) return process_->poll_exit();
  const int status = shared_->status;
  if (status != still_running) {
    if (thread_.joinable()) thread_.join();
    return os::Exit{.status = status};
  }
  if (thread_.joinable()) return std::nullopt;
  return os::Exit{.signal = SIGKILL};
}

bool Worker::any_abandoned() noexcept { return abandoned; }

int serve_stock_device(const std::string& type, const std::string& name) {
  const std::span<const stock::Entry> catalogue = stock::catalogue();
  const auto entry = std::ranges::find(catalogue, type, &stock::Entry::name);
  os::Fd line = detail::inherited_line();
  if (entry == catalogue.end() || !line) {
    throw InputError("a device is started by `tailrace run`, from a topology file");
  }
  os::name_process(name);
  os::survive_failed_writes();
  return detail::serve_device(entry->type, std::move(line));
}

}  // namespace tailrace::runner
