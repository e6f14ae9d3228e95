#pragma once

#include <optional>
#include <string>
#include <tailrace/error.hpp>
#include <tailrace/options.hpp>
#include <vector>

#include "run/document.hpp"

namespace tailrace::runner {

/// Reads typed values from a table. One that is wrong is noted as a mistake, and reads as absent.
class TableReader {
 public:
  TableReader(const Table& table, Mistakes& mistakes) : table_(table), mistakes_(mistakes) {}

  bool has(const std::string& key) const { return table_.values.contains(key); }
  void reject(const std::string& key, const std::string& why) const;

  /// A single value counts as a list of one.
  std::vector<std::string> list(const std::string& key) const;
  std::optional<std::string> single(const std::string& key) const;
  /// The index of the key's value among `words`, in any case.
  std::optional<std::size_t> choice(const std::string& key,
                                    const std::vector<std::string>& words) const;
  std::optional<std::uint32_t> count(const std::string& key, std::uint32_t low,
                                     std::uint32_t high) const;
  /// A list of counts from 0.
  std::vector<std::uint32_t> counts(const std::string& key, std::uint32_t high) const;
  std::optional<bool> flag(const std::string& key) const;
  /// Each is above zero.
  std::optional<std::size_t> size(const std::string& key) const;
  std::optional<std::chrono::nanoseconds> duration(const std::string& key) const;

 private:
  template <class Parse>
  auto parsed(const std::string& key, Parse parse) const -> std::optional<decltype(parse(key))>;

  const Table& table_;
  Mistakes& mistakes_;
};

}  // namespace tailrace::runner
