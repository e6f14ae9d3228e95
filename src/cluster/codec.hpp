#pragma once

#include <string>
#include <string_view>

#include "cluster/protocol.hpp"

/// A message of the line is the JSON array [line_version, its index in the variant, its fields].
namespace tailrace::detail {

std::string encode(const Order& order);
std::string encode(const Answer& answer);

/// Each throws Error if the text is malformed or of another version.
Order decode_order(std::string_view text);
Answer decode_answer(std::string_view text);

}  // namespace tailrace::detail
