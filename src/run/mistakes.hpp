#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace tailrace::runner {

/// Where the user wrote something.
struct Place {
  std::string label;       ///< As in "its.toml:12" or "--set pack.codec=lz4".
  std::uint32_t line = 0;  ///< 0 for a flag.
};

/// What is wrong with a topology, gathered so that the user hears of it all at once.
class Mistakes {
 public:
  void add(const Place& place, const std::string& text);
  /// Something worth saying that does not stop the run.
  void warn(const Place& place, const std::string& text);

  /// Whether add() has ever been called.
  bool any() const noexcept { return any_; }
  /// The lines not yet taken, in the order of the file, each once.
  std::vector<std::string> take();

 private:
  void record(const Place& place, const std::string& text);

  std::multimap<std::uint32_t, std::string> by_line_;
  bool any_ = false;
};

}  // namespace tailrace::runner
