#include "device/source_terms.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <string>

#include "device/declaration.hpp"
#include "os/text.hpp"

namespace tailrace::detail {
namespace {

[[noreturn]] void refuse_term(const std::string& key, const std::string& why) {
  throw OptionError(key, fmt::format("{}: {}", text::printable(key), why));
}

/// Returns whether the key is set, and is not the device's own.
template <class T>
bool read_term(DeviceContext& context, const std::string& key, T& value) {
  std::vector<std::string>& asked = context.declared.keys;
  if (std::ranges::find(asked, key) != asked.end()) return false;
  asked.push_back(key);
  const auto found = context.plan.options.find(key);
  if (found == context.plan.options.end()) return false;
  if (found->second.list) refuse_term(key, "expected one value, not a list");
  try {
    parse_option(found->second.values.at(0), value);
  } catch (const InputError& error) {
    refuse_term(key, error.what());
  }
  return true;
}

void refuse_bare(const DeviceContext& context, const std::string& key, const char* example) {
  const std::vector<std::string>& asked = context.declared.keys;
  if (context.plan.options.contains(key) && std::ranges::find(asked, key) == asked.end()) {
    refuse_term(key, fmt::format("expected a table, as in {} = {}", key, example));
  }
}

}  // namespace

void read_source_terms(DeviceContext& context) {
  SourceTerms& terms = context.declared.source;
  refuse_bare(context, "overload", R"({ policy = "drop-frames" })");
  if (std::string policy; read_term(context, "overload.policy", policy)) {
    terms.drops_frames = text::lower_case(policy) == "drop-frames";
    if (!terms.drops_frames && text::lower_case(policy) != "wait") {
      refuse_term("overload.policy", "unknown value " + text::quoted(policy) +
                                         text::suggestion(policy, {"wait", "drop-frames"}));
    }
  }
  read_term(context, "overload.high", terms.high);
  if (terms.high <= 0 || terms.high >= 1) {
    refuse_term("overload.high", "it is a fraction, over 0 and under 1");
  }
  terms.low = terms.high * 2 / 3;
  read_term(context, "overload.low", terms.low);
  if (terms.low < 0 || terms.low >= terms.high) {
    refuse_term("overload.low",
                fmt::format("it must be from 0 to under the high mark, {}", terms.high));
  }
  read_term(context, "free_running", terms.free_running);
  if (read_term(context, "max_jump", terms.max_jump) && terms.max_jump == 0) {
    refuse_term("max_jump", "it must be at least 1 frame");
  }
}

WindowTerms read_window_terms(DeviceContext& context) {
  WindowTerms terms;
  // The device may want to know these too.
  for (const char* key : {"first_frame", "frame_length", "overlap"}) {
    std::erase(context.declared.keys, key);
  }
  read_term(context, "first_frame", terms.first_frame);
  read_term(context, "frame_length", terms.frame_length);
  if (terms.frame_length == 0) refuse_term("frame_length", "it must be at least 1");
  read_term(context, "overlap", terms.overlap);
  if (terms.overlap > terms.frame_length / 2) {
    refuse_term("overlap", fmt::format("it may be at most half of `frame_length`, which is {}",
                                       terms.frame_length));
  }
  refuse_bare(context, "offsets", "{ 0 = 12, 3 = -40 }");
  constexpr std::string_view table = "offsets.";
  for (const auto& [key, setting] : context.plan.options) {
    std::int64_t offset = 0;
    if (!key.starts_with(table) || !read_term(context, key, offset)) continue;
    std::uint32_t source = 0;
    try {
      parse_option(std::string_view(key).substr(table.size()), source);
    } catch (const InputError&) {
      refuse_term(key, "the keys of `offsets` are source ids, as in offsets = { 0 = 12, 3 = -40 }");
    }
    terms.offsets[source] = offset;
  }
  return terms;
}

}  // namespace tailrace::detail
