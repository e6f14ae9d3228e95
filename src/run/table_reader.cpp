#include "run/table_reader.hpp"

#include <algorithm>

#include "os/text.hpp"

namespace tailrace::runner {

void TableReader::reject(const std::string& key, const std::string& why) const {
  mistakes_.add(table_.place_of(key), text::quoted(key) + ": " + why);
}

std::vector<std::string> TableReader::list(const std::string& key) const {
  if (!has(key)) return {};
  const std::vector<std::string>& values = table_.values.at(key).setting.values;
  if (values.empty()) reject(key, "the list is empty");
  return values;
}

std::optional<std::string> TableReader::single(const std::string& key) const {
  if (!has(key)) return std::nullopt;
  const detail::Setting& setting = table_.values.at(key).setting;
  if (!setting.list) return setting.values.front();
  reject(key, "expected one value, not a list");
  return std::nullopt;
}

std::optional<std::size_t> TableReader::choice(const std::string& key,
                                               const std::vector<std::string>& words) const {
  const std::optional<std::string> word = single(key);
  if (!word) return std::nullopt;
  const auto found = std::ranges::find(words, text::lower_case(*word));
  if (found != words.end()) return found - words.begin();
  mistakes_.add(table_.place_of(key),
                "unknown " + key + " " + text::quoted(*word) + text::suggestion(*word, words));
  return std::nullopt;
}

template <class Parse>
auto TableReader::parsed(const std::string& key, Parse parse) const
    -> std::optional<decltype(parse(key))> {
  try {
    if (const std::optional<std::string> text = single(key)) return parse(*text);
  } catch (const InputError& error) {
    reject(key, error.what());
  }
  return std::nullopt;
}

std::optional<std::uint32_t> TableReader::count(const std::string& key, std::uint32_t low,
                                                std::uint32_t high) const {
  return parsed(key, [&](const std::string& text) {
    return static_cast<std::uint32_t>(detail::parse_signed(text, low, high));
  });
}

std::vector<std::uint32_t> TableReader::counts(const std::string& key, std::uint32_t high) const {
  std::vector<std::uint32_t> all;
  try {
    for (const std::string& text : list(key))
      all.push_back(static_cast<std::uint32_t>(detail::parse_signed(text, 0, high)));
  } catch (const InputError& error) {
    reject(key, error.what());
  }
  return all;
}

std::optional<bool> TableReader::flag(const std::string& key) const {
  return parsed(key, [](const std::string& text) {
    bool value = false;
    detail::parse_option(text, value);
    return value;
  });
}

std::optional<std::size_t> TableReader::size(const std::string& key) const {
  return parsed(key, [](const std::string& text) {
    Size value;
    detail::parse_option(text, value);
    if (value.bytes == 0) throw InputError("expected a size above zero");
    return value.bytes;
  });
}

std::optional<std::chrono::nanoseconds> TableReader::duration(const std::string& key) const {
  return parsed(key, [](const std::string& text) {
    std::chrono::nanoseconds value{};
    detail::parse_option(text, value);
    if (value.count() == 0) throw InputError("expected a time above zero");
    return value;
  });
}

}  // namespace tailrace::runner
