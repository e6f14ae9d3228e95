#include "os/text.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>
#include <numeric>

namespace tailrace::text {
namespace {

/// Edits from one word to the other, where swapping two neighbours counts as one.
std::size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> older(b.size() + 1);
  std::vector<std::size_t> old(b.size() + 1);
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (std::size_t i = 1; i <= a.size(); ++i) {
    older.swap(old);
    old.swap(row);
    row[0] = i;
    for (std::size_t j = 1; j <= b.size(); ++j) {
      row[j] = std::min({old[j] + 1, row[j - 1] + 1, old[j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1)});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) {
        row[j] = std::min(row[j], older[j - 2] + 1);
      }
    }
  }
  return row.back();
}

/// The bytes of the first character; 0 if it is a control character, or is not UTF-8.
std::size_t printable_length(std::string_view text) {
  const auto byte = [&](std::size_t at) -> std::uint32_t {
    return static_cast<unsigned char>(text[at]);
  };
  if (byte(0) < 0x80) return byte(0) < 0x20 || byte(0) == 0x7f ? 0 : 1;
  const std::size_t length = std::countl_one(static_cast<unsigned char>(text[0]));
  if (length < 2 || length > std::min<std::size_t>(4, text.size())) return 0;
  std::uint32_t code = byte(0) & (0x7fU >> length);
  for (std::size_t at = 1; at < length; ++at) {
    if (byte(at) >> 6U != 2) return 0;
    code = code << 6U | (byte(at) & 0x3fU);
  }
  constexpr std::array<std::uint32_t, 3> least{0xa0, 0x800, 0x10000};
  const bool surrogate = code >= 0xd800 && code <= 0xdfff;
  return code < least.at(length - 2) || code > 0x10ffff || surrogate ? 0 : length;
}

}  // namespace

std::string bytes(std::uint64_t count) {
  if (count < 1024) return fmt::format("{} B", count);
  constexpr std::array units{"KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  double amount = static_cast<double>(count) / 1024;
  std::size_t unit = 0;
  for (; amount >= 1024; ++unit) amount /= 1024;
  std::string number = fmt::format("{:.1f}", amount);
  if (number.ends_with(".0")) number.resize(number.size() - 2);
  return number + " " + units.at(unit);
}

std::string printable(std::string_view raw) {
  std::string safe;
  while (!raw.empty()) {
    const std::size_t length = printable_length(raw);
    if (length == 0) safe += fmt::format("\\x{:02x}", static_cast<unsigned char>(raw[0]));
    safe += raw.substr(0, length);
    raw.remove_prefix(std::max<std::size_t>(length, 1));
  }
  return safe;
}

std::string quoted(std::string_view raw) { return "'" + printable(raw) + "'"; }

std::string lower_case(std::string_view word) {
  std::string lower(word);
  for (char& letter : lower) {
    if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
  }
  return lower;
}

std::string nearest(std::string_view word, const std::vector<std::string>& candidates) {
  const std::string wanted = lower_case(word);
  std::string best;
  std::size_t best_distance = std::max<std::size_t>(1, (wanted.size() + 1) / 3) + 1;
  for (const std::string& candidate : candidates) {
    const std::size_t distance = edit_distance(wanted, lower_case(candidate));
    if (distance < best_distance) {
      best = candidate;
      best_distance = distance;
    }
  }
  if (!best.empty() || wanted.size() < 3) return best;
  const auto overlaps = [&](const std::string& candidate) {
    return candidate.size() >= 3 && (candidate.find(wanted) != std::string::npos ||
                                     wanted.find(candidate) != std::string::npos);
  };
  const auto found = std::find_if(candidates.begin(), candidates.end(), overlaps);
  return found == candidates.end() ? "" : *found;
}

std::string suggestion(std::string_view word, const std::vector<std::string>& candidates) {
  if (candidates.empty()) return "";
  const std::string best = nearest(word, candidates);
  if (!best.empty()) return "; did you mean " + text::quoted(best) + "?";
  constexpr std::size_t most_listed = 20;
  std::string list = "; the choices are ";
  for (std::size_t i = 0; i < std::min(candidates.size(), most_listed); ++i) {
    list += (i == 0 ? "" : ", ") + text::quoted(candidates[i]);
  }
  return candidates.size() > most_listed ? list + " and more" : list;
}

bool is_plain_name(std::string_view name, std::size_t limit) {
  const auto plain = [](char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_' ||
           c == '-' || c == '.';
  };
  return !name.empty() && name.size() <= limit && name.front() != '.' &&
         std::all_of(name.begin(), name.end(), plain);
}

}  // namespace tailrace::text
