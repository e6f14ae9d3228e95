#pragma once

// httplib reads requests and writes answers, but its own loop has a few threads, which as many
// stuck clients would use up, and it takes headers without end. So each connection has a thread
// here, a deadline and a limit, and when there are too many the oldest is cut off.

#include <httplib.h>

#include <condition_variable>
#include <list>
#include <mutex>
#include <string>

#include "site.hpp"

namespace tailrace::web {

class Server : private httplib::Server {
 public:
  /// Listens. Throws Error if it cannot.
  Server(const std::string& host, int port);

  int port() const noexcept { return port_; }
  /// Until the process exits.
  [[noreturn]] void serve(const Site& site);

 private:
  void converse(int socket);
  bool is_our_name(std::string authority) const;
  void answer(const Site& site, const httplib::Request& request, httplib::Response& response) const;

  const std::string host_;
  int port_;

  std::mutex mutex_;
  std::list<int> connections_;  ///< Oldest first. Each is open for as long as it is here.
  std::size_t threads_ = 0;     ///< Also of connections that have been cut off.
  std::condition_variable thread_ended_;
};

}  // namespace tailrace::web
