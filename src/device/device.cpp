// The public Device: options and ports here, and everything that needs a node in its Session.

#include <fmt/core.h>

#include <algorithm>

#include "device/runtime.hpp"
#include "device/session.hpp"
#include "os/text.hpp"

namespace tailrace {
namespace {

void check_port_name(std::string_view port) {
  constexpr std::size_t limit = 64;
  if (!text::is_plain_name(port, limit) || port.find('.') != std::string_view::npos) {
    throw Error(fmt::format("{} cannot name a port: use up to {} letters, digits, '_' and '-'",
                            text::quoted(port), limit));
  }
}

/// A required key that is absent has usually been misspelt.
[[noreturn]] void reject_absence(const detail::DeviceContext& context, std::string_view key) {
  const std::vector<std::string>& asked = context.declared.keys;
  std::vector<std::string> unasked;
  for (const auto& [name, setting] : context.plan.options) {
    if (std::find(asked.begin(), asked.end(), name) == asked.end()) unasked.push_back(name);
  }
  const std::string misspelt = text::nearest(key, unasked);
  if (misspelt.empty()) {
    throw detail::OptionError(key, fmt::format("the key {} is required", text::quoted(key)));
  }
  throw detail::OptionError(misspelt, fmt::format("unknown key {}; did you mean {}?",
                                                  text::quoted(misspelt), text::quoted(key)));
}

}  // namespace

void Output::send(Message message) const { context_->session("send()").send(port_, message); }

bool Output::wants(const Header& header) const {
  return context_->session("wants()").wants(port_, header);
}

void Output::close() const { context_->session("close()").close_output(port_); }

void Input::close() const { context_->session("close()").opened_inputs().close(number_); }

bool Input::is_open() const {
  return context_->session("is_open()").opened_inputs().is_open(number_);
}

Device::Device() : context_(&detail::DeviceContext::being_made()) {}

void Device::on_message(Message message) { send(std::move(message)); }

void Device::on_option(const std::string& key) {
  reject_option(key, "the device cannot change it while it runs");
}

bool Device::has_option(std::string_view key) {
  std::vector<std::string>& asked = context_->declared.keys;
  if (std::find(asked.begin(), asked.end(), key) == asked.end()) asked.emplace_back(key);
  return context_->plan.options.contains(std::string(key));
}

void Device::read_values(std::string_view key, bool list, const Parser& parse) {
  if (!has_option(key)) reject_absence(*context_, key);
  const detail::Setting& setting = context_->plan.options.at(std::string(key));
  if (setting.list && !list) reject_option(key, "expected one value, not a list");
  try {
    for (const std::string& value : setting.values) parse(value);
  } catch (const InputError& error) {
    reject_option(key, error.what());
  }
}

std::string Device::choice_option(std::string_view key,
                                  std::initializer_list<std::string_view> words,
                                  std::string_view fallback) {
  if (!has_option(key) && !fallback.empty()) return std::string(fallback);
  const auto given = option<std::string>(key);
  for (const std::string_view word : words) {
    if (text::lower_case(word) == text::lower_case(given)) return std::string(word);
  }
  reject_option(key, fmt::format("unknown value {}{}", text::quoted(given),
                                 text::suggestion(given, {words.begin(), words.end()})));
}

std::string Device::path_option(std::string_view key) {
  const auto path = option<std::string>(key);
  if (path.empty() || path.find('\0') != std::string::npos) reject_option(key, "expected a path");
  return path.front() == '/' ? path : context_->plan.base + "/" + path;
}

// NOLINTNEXTLINE(readability-convert-member-functions-to-static): the API is free to need it
void Device::reject_option(std::string_view key, std::string_view why) const {
  throw detail::OptionError(key, fmt::format("{}: {}", text::printable(key), why));
}

void Device::input(std::string_view port, std::function<void(Message)> handler) {
  check_port_name(port);
  auto& inputs = context_->declaring("input()").inputs;
  const auto same = [&](const auto& known) { return known.port == port; };
  if (port == "in" || std::any_of(inputs.begin(), inputs.end(), same)) {
    throw Error(fmt::format("the input {} is declared already", text::quoted(port)));
  }
  inputs.push_back({std::string(port), std::move(handler)});
}

Output Device::output(std::string_view port) {
  check_port_name(port);
  std::vector<std::string>& outputs = context_->declaring("output()").outputs;
  const auto index =
      static_cast<std::size_t>(std::find(outputs.begin(), outputs.end(), port) - outputs.begin());
  if (index == outputs.size()) outputs.emplace_back(port);
  return {context_, index};
}

void Device::no_output() { context_->declaring("no_output()").has_default_output = false; }

void Device::build_frames(FrameOptions options) {
  context_->declaring("build_frames()").frames = std::move(options);
}

void Device::cut_by_time(unsigned stamp_bits) {
  detail::Declaration& declared = context_->declaring("cut_by_time()");
  if (stamp_bits == 0 || stamp_bits > 64) throw Error("cut_by_time(): a stamp has 1 to 64 bits");
  declared.windows.emplace(detail::read_window_terms(*context_)).stamp_bits = stamp_bits;
  declared.source.free_running = true;
}

void Device::announce(std::vector<std::uint32_t> sources) {
  if (context_->connected != nullptr && context_->connected->started()) {
    throw Error("announce() must be called before data flows: in on_connect() at the latest");
  }
  context_->declared.sources = std::move(sources);
}

Node& Device::node() { return context_->session("node()").node(); }

Group& Device::group() { return context_->session("group()").fellowship().group(); }

Input Device::open_input(Receiver receiver, std::function<void(Message)> handler) {
  detail::OpenedInputs& inputs = context_->session("open_input()").opened_inputs();
  return {context_, inputs.open(std::move(receiver), std::move(handler))};
}

Output Device::open_output(Sender sender) {
  return {context_, context_->session("open_output()").open_output(std::move(sender))};
}

Buffer Device::allocate(std::size_t size) { return context_->session("allocate()").allocate(size); }

void Device::send(Message message) { context_->session("send()").send(0, message); }

bool Device::wants(const Header& header) const { return Output(context_, 0).wants(header); }

bool Device::wait_until(Deadline time) {
  return context_->session("wait_until()").wait_until(time);
}

bool Device::wait_readable(int descriptor, Deadline deadline) {
  return context_->session("wait_readable()").wait_readable(descriptor, deadline);
}

bool Device::busy() {
  detail::Gauge& gauge = context_->session("busy()").outflow().gauge();
  gauge.check();
  return gauge.busy();
}

bool Device::wait_while_busy() { return context_->session("wait_while_busy()").wait_while_busy(); }

void Device::send_stamped(std::uint32_t source, std::uint64_t stamp, Buffer record) {
  context_->session("send_stamped()").send_stamped(source, stamp, std::move(record));
}

const std::string& Device::name() const { return context_->plan.name; }
std::uint32_t Device::replica() const { return context_->plan.replica; }
std::uint32_t Device::replicas() const { return context_->plan.replicas; }
bool Device::restarted() const { return context_->plan.restarted; }

std::uint64_t Device::resume_frame() const {
  return context_->session("resume_frame()").resume_frame();
}

namespace detail {

Counters& counters_of(Device& device) {
  return DeviceContext::of(device).session("counters_of()").counters();
}

void order_by_frame(Device& device, std::chrono::nanoseconds timeout) {
  DeviceContext::of(device).declaring("order_by_frame()").order_timeout = timeout;
}

bool may_see_repeats(Device& device) { return DeviceContext::of(device).plan.may_see_repeats; }

SourceTerms& source_terms_of(Device& device) { return DeviceContext::of(device).declared.source; }

WindowTerms window_terms_of(Device& device) { return read_window_terms(DeviceContext::of(device)); }

void pass_frames(Device& device, std::uint32_t source, std::uint64_t frame) {
  DeviceContext::of(device).session("pass_frames()").outflow().pass(source, frame);
}

void tell_builders(Device& device, const std::vector<Notice>& notices) {
  DeviceContext::of(device).session("tell_builders()").outflow().tell(notices);
}

std::size_t memory_of(Device& device) { return DeviceContext::of(device).plan.memory; }

Clock::time_point first_start_of(Device& device) {
  return Clock::time_point(std::chrono::nanoseconds(counters_of(device).first_start_ns.get()));
}

bool has_numbered_runs(Device& device) { return DeviceContext::of(device).plan.numbered_runs; }

const RunInfo& run_of(Device& device) {
  return DeviceContext::of(device).session("run_of()").run_info();
}

const std::string& topology_of(Device& device) {
  return DeviceContext::of(device).session("topology_of()").topology();
}

void note_recorded_run(Device& device, std::uint64_t run) {
  std::uint64_t& last = DeviceContext::of(device).declared.last_run;
  last = std::max(last, run);
}

void warn(Device& device, const std::string& text) {
  DeviceContext::of(device).session("warn()").warn(text);
}

}  // namespace detail
}  // namespace tailrace
