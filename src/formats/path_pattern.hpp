#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace tailrace::formats {

/// A path in which {run}, {replica} and {file} stand for numbers.
class PathPattern {
 public:
  enum Mark : std::uint8_t { run, replica, file };

  struct Match {
    std::string path;
    std::array<std::uint64_t, 3> numbers{};  ///< By Mark; 0 for one that the pattern lacks.
  };

  explicit PathPattern(std::string text) : text_(std::move(text)) {}

  const std::string& text() const noexcept { return text_; }
  bool has(Mark mark) const noexcept;
  PathPattern with(Mark mark, std::uint64_t number) const;
  /// Whether two marks have nothing but digits between them.
  bool is_ambiguous() const noexcept;
  /// The path up to the end of the first name that has a mark.
  std::string first_marked() const;

  /// The files that exist, in order of their numbers.
  std::vector<Match> find() const;
  /// The path itself if it exists, or else the files that match it, with * and ? as in a shell.
  std::vector<std::string> expand() const;

 private:
  std::string as_glob(std::string_view escaped) const;

  std::string text_;
};

}  // namespace tailrace::formats
