#pragma once

#include <map>

#include "cluster/holder.hpp"
#include "cluster/tree.hpp"
#include "run/console.hpp"

namespace tailrace::runner {

/// Carries persistent buffers between this host's holders and the root, which orders the versions
/// of each and broadcasts them. Of the supervisors that share a directory, only one has a courier.
class Courier {
 public:
  /// A larger buffer stays on its own host.
  static constexpr std::uint64_t size_limit = std::uint64_t{1} << 30U;

  Courier(detail::Holder& holder, detail::Tree& tree, Console& console);

  const os::Bell& bell() const noexcept { return *bell_; }
  /// After a ring: offers the root whatever is new here.
  void collect();
  void deliver(const std::string& edition);

 private:
  detail::Holder& holder_;
  detail::Tree& tree_;
  Console& console_;
  const std::shared_ptr<const os::Bell> bell_ = std::make_shared<const os::Bell>();
  std::map<std::string, detail::Stamp> known_;  ///< What the root has, or has been offered.
};

}  // namespace tailrace::runner
