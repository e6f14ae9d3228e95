#include "stock/ledger.hpp"

#include <algorithm>

namespace tailrace::stock {
namespace {

bool is_built_on_time(const Header& header) {
  return (header.flags & (flag::built | flag::late)) == flag::built;
}

template <class Sets>
bool holds(const Sets& sets, const typename Sets::key_type& key, std::uint64_t frame) {
  const auto found = sets.find(key);
  return found != sets.end() && found->second.contains(frame);
}

}  // namespace

bool Ledger::is_repeat(const Header& header) const {
  if (!tracks_parts_) return false;
  if (!is_mark(header)) return holds(parts_, {header.source, header.index}, header.frame);
  // Replicas of a replay each send their own sources' marks, so the frame alone does not decide.
  return built_.contains(header.frame) && (holds(missing_, header.source, header.frame) ||
                                           holds(parts_, {header.source, 0}, header.frame));
}

void Ledger::enter_data(const Header& header) {
  if (tracks_parts_) parts_[{header.source, header.index}].insert(header.frame);
  if (!is_built_on_time(header)) return;
  built_.insert(header.frame);
  if (!header.last || !incomplete_.contains(header.frame)) return;

  // After a crash, a frame that went incomplete may be built again with more of its sources.
  const auto marked = missing_.find(header.source);
  if (marked == missing_.end() || !marked->second.erase(header.frame)) return;
  const auto lacks = [&](const auto& source) { return source.second.contains(header.frame); };
  if (std::none_of(missing_.begin(), missing_.end(), lacks)) incomplete_.erase(header.frame);
}

void Ledger::enter_mark(const Header& header) {
  if (!is_built_on_time(header)) return;
  built_.insert(header.frame);
  incomplete_.insert(header.frame);
  missing_[header.source].insert(header.frame);
}

}  // namespace tailrace::stock
