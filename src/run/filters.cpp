#include "run/filters.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cctype>

#include "message/packing.hpp"
#include "message/sieve.hpp"
#include "os/text.hpp"

namespace tailrace::runner {
namespace {

/// Gives each of the key's values to `parse`, up to the first that is wrong.
template <class Parse>
void parse_each(const TableReader& reader, const std::string& key, Parse parse) {
  try {
    for (const std::string& value : reader.list(key)) parse(value);
  } catch (const InputError& error) {
    reader.reject(key, error.what());
  }
}

template <class Number>
std::vector<Number> read_filter_list(const TableReader& reader, const std::string& key) {
  std::vector<Number> numbers;
  parse_each(reader, key, [&](const std::string& value) {
    if (numbers.size() == Filter::list_limit) {
      throw InputError(fmt::format("the list may have {} entries at most", Filter::list_limit));
    }
    detail::parse_option(value, numbers.emplace_back());
  });
  return numbers;
}

std::uint32_t read_flags(const TableReader& reader, const std::string& key) {
  const std::vector<std::string> names{"missing", "late", "built"};
  constexpr std::array bits{flag::missing, flag::late, flag::built};
  std::uint32_t flags = 0;
  parse_each(reader, key, [&](const std::string& value) {
    std::uint32_t more = 0;
    if (const auto name = std::ranges::find(names, text::lower_case(value)); name != names.end()) {
      more = bits.at(name - names.begin());
    } else if (value.empty() || std::isalpha(static_cast<unsigned char>(value.front())) != 0) {
      throw InputError("unknown flag " + text::quoted(value) + text::suggestion(value, names));
    } else {
      detail::parse_option(value, more);
    }
    flags |= more;
  });
  return flags;
}

}  // namespace

Filter read_filter(const TableReader& reader) {
  if (reader.has("filter")) {
    reader.reject("filter", "expected a table, as in { sources = [0, 1], every = 10 }");
  }
  Filter filter{.sources = read_filter_list<std::uint32_t>(reader, "filter.sources"),
                .kinds = read_filter_list<std::uint16_t>(reader, "filter.kinds"),
                .flags = read_flags(reader, "filter.flags"),
                .without_flags = read_flags(reader, "filter.without_flags"),
                .every = reader.count("filter.every", 1, ~std::uint32_t{0}).value_or(1)};
  if (const std::string why = detail::filter_fault(filter); !why.empty()) {
    reader.reject("filter.flags", why);
  }
  return filter;
}

Compression read_compression(const TableReader& reader) {
  Compression compression;
  const auto codec = reader.choice("compress", {"none", "zstd", "lz4"});
  compression.codec = static_cast<Encoding>(codec.value_or(0));
  const std::optional<std::string> level = reader.single("level");
  if (!level || (!codec && reader.has("compress"))) return compression;
  try {
    if (compression.codec == Encoding::none) throw InputError("it needs a codec in 'compress'");
    detail::parse_option(*level, compression.level);
    const std::string why = detail::compression_fault(compression);
    if (!why.empty()) throw InputError(why);
  } catch (const InputError& error) {
    reader.reject("level", error.what());
  }
  return compression;
}

}  // namespace tailrace::runner
