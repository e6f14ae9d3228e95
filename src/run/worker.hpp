#pragma once

#include <memory>
#include <optional>
#include <string>
#include <thread>

#include "os/events.hpp"
#include "os/process.hpp"
#include "run/topology.hpp"

namespace tailrace::runner {

/// The first argument with which the program starts itself as a stock device.
inline constexpr const char* device_subcommand = "device";

/// The process or thread that serves one life of a replica.
class Worker {
 public:
  /// Starts a thread, which rings `thread_ended` as it ends, or a process if that is null.
  Worker(const DeviceSpec& device, const std::string& name, os::Fd line,
         const os::Surroundings& surroundings, std::shared_ptr<const os::Bell> thread_ended);
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  ~Worker();

  int process_id() const noexcept { return process_ ? process_->id() : os::own_process_id(); }
  bool stopped() const noexcept { return process_ && process_->stopped(); }
  /// A thread cannot be killed, so it is abandoned and counts as ended.
  void kill() noexcept;
  /// Never waits for the device.
  std::optional<os::Exit> poll_exit();

  /// Whether a thread may still be running, so that the program must skip its static destructors.
  static bool any_abandoned() noexcept;

 private:
  struct Shared;

  std::optional<os::Process> process_;
  std::shared_ptr<Shared> shared_;
  std::thread thread_;
};

/// The whole life of a stock device's process. Returns its exit status.
int serve_stock_device(const std::string& type, const std::string& name);

}  // namespace tailrace::runner
