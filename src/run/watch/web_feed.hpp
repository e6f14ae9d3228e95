#pragma once

#include <functional>
#include <optional>
#include <string>

#include "cluster/line.hpp"
#include "os/process.hpp"
#include "run/root/herald.hpp"
#include "run/watch/metrics.hpp"

namespace tailrace::runner {

struct WebAddress {
  /// From the value of --web. Throws InputError.
  static WebAddress parse(const std::string& text);

  std::string host;  ///< An IPv6 address has no brackets here.
  std::uint16_t port = 0;
};

/// The root's side of --web. The page is served by a process of its own, so that no client can
/// slow the run, crash it or delay its end, and no device has to load a web server. Only the
/// constructor waits for that process, and the destructor kills it.
class WebFeed {
 public:
  /// Throws InputError if it cannot listen there. `status` gives what `tailrace status` would.
  WebFeed(const std::string& address, const Watch& watch, Herald& herald, Console& console,
          std::function<std::string()> status);

  /// Returns when to call again.
  Clock::time_point tick();

 private:
  std::string await_answer();
  void publish();

  const Watch& watch_;
  Herald& herald_;
  Console& console_;
  const std::function<std::string()> status_;
  std::optional<os::Process> server_;
  std::optional<detail::Line> line_;
  Metrics metrics_;
  Clock::time_point due_{};
  Clock::time_point published_{};
  std::uint64_t number_ = 0;
  bool surveying_ = false;
};

}  // namespace tailrace::runner
