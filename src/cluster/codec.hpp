#pragma once

#include <string>
#include <string_view>

#include "cluster/protocol.hpp"

/// The messages of a line, as in fields.hpp.
namespace tailrace::detail {

std::string encode(const Order& order);
std::string encode(const Answer& answer);

/// Each throws Error if the bytes are malformed.
Order decode_order(std::string_view bytes);
Answer decode_answer(std::string_view bytes);

}  // namespace tailrace::detail
