#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace tailrace::detail::fairmq {

/// A JSON value as FairMQ sees one: a scalar is text, whether or not it was quoted, and a key may
/// be repeated.
struct JsonTree {
  enum class Shape : unsigned char { scalar, object, array };

  Shape shape = Shape::scalar;
  std::string key{};  ///< In its object.
  std::string text{};
  std::size_t line = 0;
  std::vector<JsonTree> children{};

  /// The first child with that key, or null.
  const JsonTree* find(std::string_view wanted) const;
};

/// Throws InputError, which starts with "file:line:" if the file could be read.
JsonTree read_json(const std::string& path);

}  // namespace tailrace::detail::fairmq
