#include "formats/path_pattern.hpp"

#include <algorithm>
#include <optional>

#include "os/file.hpp"
#include "os/paths.hpp"

namespace tailrace::formats {
namespace {

constexpr std::array<std::string_view, 3> mark_names{"{run}", "{replica}", "{file}"};

std::optional<std::size_t> mark_at(std::string_view text) {
  for (std::size_t mark = 0; mark < mark_names.size(); ++mark) {
    if (text.starts_with(mark_names[mark])) return mark;
  }
  return std::nullopt;
}

bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }

bool read_numbers(std::string_view pattern, std::string_view path, PathPattern::Match& match) {
  constexpr std::size_t most_digits = 19;
  for (; !pattern.empty(); pattern.remove_prefix(1), path.remove_prefix(1)) {
    if (const std::optional<std::size_t> mark = mark_at(pattern)) {
      std::uint64_t number = 0;
      for (std::size_t at = 0; at < std::min(path.size(), most_digits) && is_digit(path[at]);
           ++at) {
        match.numbers[*mark] = number = 10 * number + static_cast<std::uint64_t>(path[at] - '0');
        if (read_numbers(pattern.substr(mark_names[*mark].size()), path.substr(at + 1), match))
          return true;
        if (number == 0) break;  // No number is written with a leading zero.
      }
      return false;
    }
    if (!path.starts_with(pattern.front())) return false;
  }
  return path.empty();
}

}  // namespace

bool PathPattern::has(Mark mark) const noexcept {
  return text_.find(mark_names[mark]) != std::string::npos;
}

PathPattern PathPattern::with(Mark mark, std::uint64_t number) const {
  const std::string_view name = mark_names[mark];
  std::string text = text_;
  for (auto at = text.find(name); at != std::string::npos; at = text.find(name, at)) {
    text.replace(at, name.size(), std::to_string(number));
  }
  return PathPattern(std::move(text));
}

bool PathPattern::is_ambiguous() const noexcept {
  bool after_mark = false;
  for (std::string_view rest = text_; !rest.empty();) {
    const std::optional<std::size_t> mark = mark_at(rest);
    if (mark && after_mark) return true;
    after_mark = mark || (after_mark && is_digit(rest.front()));
    rest.remove_prefix(mark ? mark_names[*mark].size() : 1);
  }
  return false;
}

std::string PathPattern::first_marked() const {
  std::size_t at = 0;
  while (at < text_.size() && !mark_at(std::string_view(text_).substr(at))) ++at;
  return text_.substr(0, text_.find('/', at));
}

std::string PathPattern::as_glob(std::string_view escaped) const {
  std::string glob;
  for (std::string_view rest = text_; !rest.empty();) {
    if (const std::optional<std::size_t> mark = mark_at(rest)) {
      glob += "[0-9]*";
      rest.remove_prefix(mark_names[*mark].size());
      continue;
    }
    if (escaped.find(rest.front()) != std::string_view::npos) glob += '\\';
    glob += rest.front();
    rest.remove_prefix(1);
  }
  return glob;
}

std::vector<PathPattern::Match> PathPattern::find() const {
  std::vector<Match> matches;
  for (std::string& path : os::matching_paths(as_glob("\\[*?"))) {
    Match match{std::move(path)};
    if (read_numbers(text_, match.path, match)) matches.push_back(std::move(match));
  }
  std::ranges::sort(matches, {}, &Match::numbers);
  return matches;
}

std::vector<std::string> PathPattern::expand() const {
  if (os::kind_of(text_) != os::PathKind::absent) return {text_};
  if (text_.find_first_of("*?") != std::string::npos) return os::matching_paths(as_glob("\\["));
  std::vector<std::string> paths;
  for (Match& match : find()) paths.push_back(std::move(match.path));
  return paths;
}

}  // namespace tailrace::formats
