#include "device/realtime.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <optional>
#include <tailrace/detail/promise.hpp>
#include <vector>

#include "device/declaration.hpp"
#include "os/realtime.hpp"
#include "os/text.hpp"
#include "progress/engine.hpp"

namespace tailrace::detail {
namespace {

constexpr const char* lock_key = "realtime.lock";
constexpr const char* pretouch_key = "realtime.pretouch";
constexpr const char* priority_key = "realtime.priority";

template <class Work>
void blaming_key(const char* key, Work work) {
  try {
    work();
  } catch (const Error& error) {
    throw OptionError(key, fmt::format("{}: {}", key, error.what()));
  }
}

void pretouch_pool(Node& node, std::size_t memory) {
  if (memory > os::physical_memory()) {
    throw Error(fmt::format("this device's `memory` is {}, and the host has {}; lower it",
                            text::bytes(memory), text::bytes(os::physical_memory())));
  }
  // In pieces that the pool will put on huge pages.
  constexpr std::size_t piece = std::size_t{2} << 20U;
  std::vector<Buffer> all;
  for (std::size_t left = memory; left > inline_limit; left -= all.back().size()) {
    all.push_back(node.try_allocate(std::min(left, piece)).value());
    os::touch_pages(all.back().bytes());
  }
}

}  // namespace

Realtime::Realtime(DeviceContext& context) {
  const auto& options = context.plan.options;
  std::vector<std::string>& asked = context.declared.keys;
  const auto first = options.lower_bound("realtime");
  if (first == options.end() || !first->first.starts_with("realtime")) return;
  const auto read = [&](const char* key, const auto& parse) {
    // A device that asks for such a key has its own use for it.
    if (std::ranges::count(asked, key) != 0) return;
    asked.emplace_back(key);
    const auto given = options.find(key);
    if (given == options.end()) return;
    blaming_key(key, [&] {
      if (given->second.list) throw Error("expected one value, not a list");
      parse(given->second.values.front());
    });
  };
  read(lock_key, [&](const std::string& text) { parse_option(text, lock_); });
  read(pretouch_key, [&](const std::string& text) { parse_option(text, pretouch_); });
  read(priority_key, [&](const std::string& text) {
    constexpr int highest = 98;  // Linux's 99 is left for the engine.
    priority_ = static_cast<int>(parse_signed(text, 0, highest));
  });
}

void Realtime::before_node(bool alone) const {
  // Fetching would commit all the address space of the other devices' pools.
  if (lock_) blaming_key(lock_key, [&] { os::lock_memory(alone); });
  if (pretouch_) os::map_peers_pages_early();
}

void Realtime::with_node(Node& node, std::size_t memory, Engine& engine) const {
  if (pretouch_) blaming_key(pretouch_key, [&] { pretouch_pool(node, memory); });
  if (priority_ != 0) blaming_key(priority_key, [&] { set_priority(engine); });
}

/// The engine goes above the device, which may compute or spin on their core without a pause. It
/// must then not poll, or it would keep the device from the very work that it has just woken it
/// for.
void Realtime::set_priority(Engine& engine) const {
  std::mutex mutex;
  std::condition_variable answered;
  std::optional<std::exception_ptr> refusal;
  engine.post(make_job([&] {
    const std::lock_guard lock(mutex);
    refusal.emplace();
    try {
      os::set_realtime_priority(priority_ + 1, priority_ + 1);
    } catch (const Error&) {
      refusal = std::current_exception();
    }
    answered.notify_one();
  }));
  std::unique_lock lock(mutex);
  answered.wait(lock, [&] { return refusal.has_value(); });
  if (*refusal) std::rethrow_exception(*refusal);
  engine.allow_polling({});
  os::set_realtime_priority(priority_, priority_ + 1);
}

}  // namespace tailrace::detail
