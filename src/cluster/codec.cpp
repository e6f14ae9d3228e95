#include "cluster/codec.hpp"

#include "cluster/fields.hpp"

namespace tailrace::detail {

std::string encode(const Order& order) { return fields::pack(order); }
std::string encode(const Answer& answer) { return fields::pack(answer); }

Order decode_order(std::string_view bytes) { return fields::unpack<Order>(bytes); }
Answer decode_answer(std::string_view bytes) { return fields::unpack<Answer>(bytes); }

}  // namespace tailrace::detail
