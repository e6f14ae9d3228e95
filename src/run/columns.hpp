#pragma once

#include <cstddef>
#include <string>
#include <vector>

namespace tailrace::runner {

using Rows = std::vector<std::vector<std::string>>;

/// Lines up rows of equal length: the first `words` columns to the left, the rest to the right.
std::string in_columns(const Rows& rows, std::size_t words);

}  // namespace tailrace::runner
