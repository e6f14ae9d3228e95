#include "run/columns.hpp"

#include <algorithm>

namespace tailrace::runner {

std::string in_columns(const Rows& rows, std::size_t words) {
  std::vector<std::size_t> widths(rows.front().size());
  for (const auto& row : rows) {
    for (std::size_t at = 0; at < row.size(); ++at)
      widths[at] = std::max(widths[at], row[at].size());
  }
  std::string text;
  for (const auto& row : rows) {
    for (std::size_t at = 0; at < row.size(); ++at) {
      const std::string padding(widths[at] - row[at].size(), ' ');
      text += at < words ? row[at] + padding : padding + row[at];
      text += at + 1 == row.size() ? "\n" : "  ";
    }
  }
  return text;
}

}  // namespace tailrace::runner
