#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "cluster/protocol.hpp"
#include "run/mistakes.hpp"

namespace tailrace::runner {

struct Value {
  detail::Setting setting;
  Place place;
};

/// A [device.NAME] or a [[channel]], with inner tables flattened to keys such as "source.offset".
struct Table {
  std::string name;
  Place place;
  std::map<std::string, Value> values;

  /// The line of the key, or of the inner table that it names or belongs in, or else the header.
  const Place& place_of(const std::string& key) const;
};

/// A topology file's tables, in its order, before any meaning is given to their keys.
struct Document {
  std::vector<Table> devices;
  std::vector<Table> channels;
  std::optional<Table> runs{};
  std::string text{};  ///< The file's, and then a comment for each override.

  /// Layout and comments do not change it.
  std::uint64_t fingerprint() const;
};

/// Reads the file and applies each "DEVICE.KEY=VALUE". Returns nothing if it is not TOML.
/// Throws InputError if it cannot be read.
std::optional<Document> read_document(const std::string& path,
                                      const std::vector<std::string>& overrides,
                                      Mistakes& mistakes);

struct Assignment {
  std::string target;
  std::string key;
  detail::Setting setting;
};

/// Reads "DEVICE.KEY=VALUE" as --set does. Throws InputError if it is not that, with one value.
Assignment read_assignment(const std::string& text);

/// Whether two flattened keys are the same, or one names a table that holds the other.
bool keys_overlap(const std::string& a, const std::string& b);

}  // namespace tailrace::runner
