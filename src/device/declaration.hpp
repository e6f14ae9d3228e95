#pragma once

#include <functional>
#include <optional>
#include <string>
#include <tailrace/device.hpp>
#include <vector>

#include "cluster/protocol.hpp"
#include "device/realtime.hpp"
#include "device/source_terms.hpp"

namespace tailrace::detail {

/// An option is wrong. The supervisor turns the key into a file and line.
class OptionError : public InputError {
 public:
  OptionError(std::string_view key, const std::string& text) : InputError(text), key_(key) {}
  const std::string& key() const noexcept { return key_; }

 private:
  std::string key_;
};

/// What a device's constructor asks for and declares.
struct Declaration {
  struct Input {
    std::string port;
    std::function<void(Message)> handler;
  };

  std::vector<std::string> keys;
  std::vector<Input> inputs;
  std::vector<std::string> outputs{"out"};
  bool has_default_output = true;
  std::optional<FrameOptions> frames;
  SourceTerms source;
  std::optional<WindowTerms> windows;                     ///< Set by cut_by_time().
  std::optional<std::chrono::nanoseconds> order_timeout;  ///< Set if "in" is merged by frame.
  std::optional<std::vector<std::uint32_t>> sources;
  bool produces = false;
  std::uint64_t last_run = 0;  ///< As in Connected.

  Configured summary() const;
};

class Session;

/// Joins a Device to its plan, and once it is connected to its session.
class DeviceContext {
 public:
  explicit DeviceContext(Plan given) : plan(std::move(given)) {}

  /// Runs the device's constructor.
  std::unique_ptr<Device> make(const DeviceType& type);
  static DeviceContext& of(Device& device) { return *device.context_; }
  static DeviceContext& being_made();

  /// Throws Error if called from a constructor, naming `call`.
  Session& session(std::string_view call) const;
  /// Throws Error unless called from a constructor.
  Declaration& declaring(std::string_view call);

  Plan plan;  ///< Only its options ever change.
  Declaration declared;
  Realtime realtime;
  Session* connected = nullptr;
};

/// Turns the exception being handled into what the supervisor is told.
Failed current_failure();

}  // namespace tailrace::detail
