#include "run/root/editions.hpp"

namespace tailrace::runner {

void Editions::hear(Offered offered) {
  Offered& newest = newest_[offered.name];
  if (offered.stamp <= newest.stamp) {
    const bool removes = !detail::is_published(offered.stamp);
    if (removes && !detail::is_published(newest.stamp)) return;
    offered.stamp =
        removes ? newest.stamp + 1 : detail::stamp_of(detail::version_of(newest.stamp) + 1);
    detail::restamp(offered.edition, offered.stamp);
  }
  newest = std::move(offered);
  broadcast(newest.edition);
}

void Editions::repeat() {
  if (!owed_ || std::exchange(repeating_, true)) return;
  herald_.when_all_know([this] {
    owed_ = repeating_ = false;
    for (const auto& [name, newest] : newest_) broadcast(newest.edition);
  });
}

void Editions::broadcast(const std::string& edition) {
  constexpr std::size_t worth_freeing = std::size_t{1} << 20U;
  herald_.decree(Publish{edition});
  if (edition.size() >= worth_freeing) herald_.when_all_know([this] { herald_.decree(Publish{}); });
}

}  // namespace tailrace::runner
