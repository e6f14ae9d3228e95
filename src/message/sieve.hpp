#pragma once

#include <algorithm>
#include <string>
#include <tailrace/filter.hpp>
#include <tailrace/message.hpp>

namespace tailrace::detail {

/// Why the filter cannot be used, or "". Ask it of one that comes from a peer, too.
std::string filter_fault(const Filter& filter);

/// A sound Filter, made ready for use.
class Sieve {
 public:
  Sieve() = default;
  explicit Sieve(Filter filter);

  bool passes_all() const noexcept { return passes_all_; }
  bool passes(const Header& header) const noexcept { return passes_all_ || matches(header); }
  bool passes_any(const Message& message) const noexcept {
    return std::any_of(message.begin(), message.end(),
                       [&](const Part& part) { return passes(part.header); });
  }

  /// The parts that pass, with the message's receipts. They become read-only in both.
  Message share(Message& message) const;
  /// Leaves only the parts that pass, as writable as they were, and the receipts.
  void sift(Message& message) const;

 private:
  bool matches(const Header& header) const noexcept;

  Filter filter_;  ///< Its lists are sorted.
  bool passes_all_ = true;
};

}  // namespace tailrace::detail
