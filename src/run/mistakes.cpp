#include "run/mistakes.hpp"

#include <algorithm>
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
  entries_.push_back({place.line, text::printable(place.label + ": " + text)});
}

std::vector<std::string> Mistakes::take() {
  std::ranges::stable_sort(entries_, {}, &Entry::line);
  std::set<std::string> seen;
  std::vector<std::string> lines;
  for (Entry& entry : entries_) {
    if (seen.insert(entry.text).second) lines.push_back(std::move(entry.text));
  }
  entries_.clear();
  return lines;
}

}  // namespace tailrace::runner
