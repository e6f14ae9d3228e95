#include "run/mistakes.hpp"

#include <set>

#include "os/text.hpp"

namespace tailrace::runner {

void Mistakes::add(const Place& place, const std::string& text) {
  any_ = true;
  record(place, text);
}

void Mistakes::warn(const Place& place, const std::string& text) {
  record(place, "warning: " + text);
}

void Mistakes::record(const Place& place, const std::string& text) {
  by_line_.emplace(place.line, text::printable(place.label + ": " + text));
}

std::vector<std::string> Mistakes::take() {
  std::set<std::string> seen;
  std::vector<std::string> lines;
  for (auto& [line, words] : by_line_) {
    if (seen.insert(words).second) lines.push_back(std::move(words));
  }
  by_line_.clear();
  return lines;
}

}  // namespace tailrace::runner
