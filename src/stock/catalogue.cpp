#include "stock/catalogue.hpp"

namespace tailrace::stock {

std::span<const Entry> catalogue() { return {}; }

}  // namespace tailrace::stock
