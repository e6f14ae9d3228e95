#include "run/printout.hpp"

namespace tailrace::runner {

bool Printout::read(ReplicaId id, bool all, std::vector<Printed>& printed) {
  constexpr std::size_t longest_line = 65536;
  bool more = false;
  for (const bool errors : {false, true}) {
    std::string& text = unfinished_[errors ? 1 : 0];
    const bool came = pipes[errors ? 1 : 0].read(text);
    more = more || came;
    std::size_t whole = text.rfind('\n') + 1;  // 0 if there is none.
    if ((all && !came) || text.size() - whole > longest_line) whole = text.size();
    if (whole != 0) printed.push_back({id, errors, text.substr(0, whole)});
    text.erase(0, whole);
  }
  return more;
}

}  // namespace tailrace::runner
