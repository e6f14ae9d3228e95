#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

/// Wording that errors share across layers.
namespace tailrace::text {

/// As in "1.5 MiB".
std::string bytes(std::uint64_t count);

/// Someone else's text with control characters, and bytes that are not UTF-8, escaped as in "\x1b",
/// so that it is safe on a terminal.
std::string printable(std::string_view raw);

/// printable(), in single quotes.
std::string quoted(std::string_view raw);

/// The candidate that `word` is most likely a misspelling of, or "" if none is close.
std::string nearest(std::string_view word, const std::vector<std::string>& candidates);

/// The end of an error about an unknown word: "; did you mean 'x'?", or else the choices.
std::string suggestion(std::string_view word, const std::vector<std::string>& candidates);

std::string lower_case(std::string_view word);

/// Whether `name` is 1 to `limit` letters, digits, '_', '-' or '.', and does not start with '.'.
bool is_plain_name(std::string_view name, std::size_t limit);

}  // namespace tailrace::text
