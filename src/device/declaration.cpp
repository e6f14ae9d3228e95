#include "device/declaration.hpp"

#include <fmt/core.h>

#include "device/runtime.hpp"

namespace tailrace::detail {
namespace {

// A device's members read options as they are initialised, before anything could be passed in.
thread_local DeviceContext* under_construction = nullptr;

}  // namespace

Configured Declaration::summary() const {
  Configured configured;
  configured.keys = keys;
  for (const Input& input : inputs) configured.inputs.push_back(input.port);
  configured.outputs.assign(outputs.begin() + (has_default_output ? 0 : 1), outputs.end());
  configured.produces = produces;
  configured.builds_frames = frames.has_value();
  configured.needs_sources = frames && frames->sources.empty();
  configured.orders_frames = order_timeout.has_value();
  return configured;
}

std::unique_ptr<Device> DeviceContext::make(const DeviceType& type) {
  struct Scope {
    explicit Scope(DeviceContext* context) { under_construction = context; }
    ~Scope() { under_construction = nullptr; }
  } const scope(this);
  std::unique_ptr<Device> device = type.make();
  realtime = Realtime(*this);
  declared.produces = type.produces;
  if (declared.produces) read_source_terms(*this);
  if (type.consumes || declared.frames) {
    const auto handler = [&made = *device](Message message) {
      made.on_message(std::move(message));
    };
    declared.inputs.insert(declared.inputs.begin(), {"in", handler});
  }
  if (!declared.produces && declared.inputs.empty()) {
    throw Error("the device does nothing: override produce() or on_message()");
  }
  return device;
}

DeviceContext& DeviceContext::being_made() {
  if (under_construction == nullptr) throw Error("a Device is made by tailrace::run()");
  return *under_construction;
}

Session& DeviceContext::session(std::string_view call) const {
  if (connected == nullptr) {
    throw Error(fmt::format("{} cannot be called in a device's constructor", call));
  }
  return *connected;
}

Declaration& DeviceContext::declaring(std::string_view call) {
  if (under_construction != this) {
    throw Error(fmt::format("{} can only be called in a device's constructor", call));
  }
  return declared;
}

Failed current_failure() {
  Failed failed;
  try {
    throw;
  } catch (const OptionError& error) {
    failed = {error.what(), error.key(), true, false};
  } catch (const InputError& error) {
    failed = {error.what(), "", true, false};
  } catch (const std::bad_alloc&) {
    failed.text = "out of memory (see `ulimit -v`, and the host's free memory)";
  } catch (const std::exception& error) {
    failed.text = error.what();
  } catch (...) {
    failed.text = "it threw something that is not a std::exception";
  }
  return failed;
}

std::variant<Configured, Failed> describe_device(const DeviceType& type, const Plan& plan) {
  DeviceContext context(plan);
  try {
    context.make(type);
    return context.declared.summary();
  } catch (...) {
    return current_failure();
  }
}

}  // namespace tailrace::detail
