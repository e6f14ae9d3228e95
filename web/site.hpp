#pragma once

// What there is to be served: the page, and what the run has said of itself. Thread-safe.

#include <deque>
#include <memory>
#include <mutex>
#include <string>

#include "run/watch/bulletin.hpp"

namespace tailrace::web {

class Site {
 public:
  explicit Site(runner::Bulletin first);

  void note(runner::Bulletin bulletin);

  const std::string& page() const noexcept { return page_; }
  /// The page's Content-Security-Policy, which lets only its own script and style take effect.
  const std::string& policy() const noexcept { return policy_; }
  std::string status() const { return latest()->status; }
  /// The status, the log, and the points of history whose numbers are above `after`.
  std::string news(std::uint64_t after) const;
  std::string metrics() const;

 private:
  std::shared_ptr<const runner::Bulletin> latest() const;

  std::string page_;
  std::string policy_;

  mutable std::mutex mutex_;
  std::shared_ptr<const runner::Bulletin> latest_;
  std::deque<std::pair<std::uint64_t, std::string>> history_;
  std::size_t history_bytes_ = 0;

  /// The metrics are written out once for a bulletin, however many ask.
  mutable std::mutex metrics_mutex_;
  mutable std::pair<std::uint64_t, std::string> metrics_;
};

}  // namespace tailrace::web
