#include "server.hpp"

#include <arpa/inet.h>
#include <netdb.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdlib>
#include <system_error>
#include <tailrace/deadline.hpp>
#include <tailrace/error.hpp>
#include <thread>

#include "os/process.hpp"
#include "os/text.hpp"

namespace tailrace::web {
namespace {

constexpr std::size_t most_connections = 64;
constexpr std::size_t most_request_bytes = 16384;
constexpr std::chrono::seconds time_for_a_connection{30};

/// One request's head, read whole before it is looked at, and the way back.
class Connection final : public httplib::Stream {
 public:
  explicit Connection(int socket) : socket_(socket) {}

  bool read_head() {
    while (head_.find("\r\n\r\n") == std::string::npos) {
      if (head_.size() >= most_request_bytes || !receive(head_)) return false;
    }
    return true;
  }
  /// Closing with something unread would reset the connection, and might lose the answer.
  void finish() const {
    ::shutdown(socket_, SHUT_WR);
    for (std::string rest; rest.size() < most_request_bytes && receive(rest);) {
    }
  }

  bool is_readable() const override { return read_ < head_.size(); }
  bool is_writable() const override { return wait_for(POLLOUT); }
  ssize_t read(char* bytes, size_t size) override {
    const std::size_t count = head_.copy(bytes, size, read_);
    read_ += count;
    return static_cast<ssize_t>(count);
  }
  ssize_t write(const char* bytes, size_t size) override {
    for (std::size_t at = 0; at < size;) {
      if (!is_writable()) return -1;
      const ssize_t sent = ::send(socket_, bytes + at, size - at, MSG_NOSIGNAL | MSG_DONTWAIT);
      if (sent < 0 && errno != EAGAIN) return -1;
      at += std::max<ssize_t>(sent, 0);
    }
    return static_cast<ssize_t>(size);
  }
  void get_remote_ip_and_port(std::string& /*ip*/, int& /*port*/) const override {}
  void get_local_ip_and_port(std::string& /*ip*/, int& /*port*/) const override {}
  socket_t socket() const override { return socket_; }

 private:
  bool wait_for(short event) const {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline_ - Clock::now());
    pollfd watched{socket_, event, 0};
    return left.count() > 0 && ::poll(&watched, 1, static_cast<int>(left.count())) == 1;
  }
  bool receive(std::string& onto) const {
    std::array<char, 4096> bytes{};
    const ssize_t count = wait_for(POLLIN) ? ::recv(socket_, bytes.data(), bytes.size(), 0) : 0;
    if (count > 0) onto.append(bytes.data(), count);
    return count > 0;
  }

  const int socket_;
  const Clock::time_point deadline_ = Clock::now() + time_for_a_connection;
  std::string head_;
  std::size_t read_ = 0;
};

}  // namespace

Server::Server(const std::string& host, int port) : host_(text::lower_case(host)), port_(port) {
  // Not the default, SO_REUSEPORT, with which two runs would share a port and take turns at it.
  set_socket_options([](int socket) {
    const int yes = 1;
    ::setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
    errno = 0;
  });
  addrinfo* found = nullptr;
  if (const int code = ::getaddrinfo(host.c_str(), nullptr, nullptr, &found); code != 0)
    throw Error(::gai_strerror(code));
  ::freeaddrinfo(found);
  if (port == 0) port_ = bind_to_any_port(host);
  if (port == 0 ? port_ < 0 : !bind_to_port(host, port)) {
    const int code = errno;
    throw Error(std::generic_category().message(code) +
                (code == EADDRINUSE ? "; port 0 picks one that is free" : ""));
  }
  ::listen(svr_sock_, SOMAXCONN);
}

void Server::serve(const Site& site) {
  set_default_headers({{"Content-Security-Policy", site.policy()},
                       {"X-Content-Type-Options", "nosniff"},
                       {"Cross-Origin-Resource-Policy", "same-origin"},
                       {"Referrer-Policy", "no-referrer"},
                       {"Cache-Control", "no-store"}});
  set_pre_routing_handler([&](const httplib::Request& request, httplib::Response& response) {
    answer(site, request, response);
    return HandlerResponse::Handled;
  });
  for (;;) {
    const int socket = ::accept4(svr_sock_, nullptr, nullptr, SOCK_CLOEXEC);
    std::unique_lock lock(mutex_);
    if (connections_.size() >= most_connections ||
        (socket < 0 && errno == EMFILE && !connections_.empty())) {
      ::shutdown(connections_.front(), SHUT_RDWR);
      connections_.pop_front();
    }
    if (socket < 0) continue;
    // One that has been cut off may still be at work on its answer.
    thread_ended_.wait(lock, [&] { return threads_ < most_connections; });
    try {
      std::thread(&Server::converse, this, socket).detach();
      connections_.push_back(socket);
      ++threads_;
    } catch (const std::system_error&) {
      ::close(socket);
    }
  }
}

void Server::converse(int socket) {
  Connection connection(socket);
  if (connection.read_head()) {
    bool closed = false;
    process_request(connection, true, closed, [](httplib::Request& request) {
      request.ranges.clear();
      // Brotli, which httplib would prefer, takes far too long for a document that is new each
      // second.
      const bool gzip =
          request.get_header_value("Accept-Encoding").find("gzip") != std::string::npos;
      request.headers.erase("Accept-Encoding");
      if (gzip) request.set_header("Accept-Encoding", "gzip");
    });
    connection.finish();
  }
  const std::lock_guard lock(mutex_);
  connections_.remove(socket);
  ::close(socket);
  --threads_;
  thread_ended_.notify_one();
}

/// A page from elsewhere can have its own name resolve to this host, and then read what is here.
/// The browser still sends that name. The port is not compared, so that tunnels work.
bool Server::is_our_name(std::string authority) const {
  const std::size_t colon = authority.rfind(':');
  if (colon != std::string::npos && !authority.ends_with(']')) authority.resize(colon);
  const std::string name = text::lower_case(authority);
  in6_addr address{};
  if (name.starts_with('[') && name.ends_with(']'))
    return ::inet_pton(AF_INET6, name.substr(1, name.size() - 2).c_str(), &address) == 1;
  return ::inet_pton(AF_INET, name.c_str(), &address) == 1 || name == "localhost" ||
         name == host_ || name == text::lower_case(os::host_name());
}

void Server::answer(const Site& site, const httplib::Request& request,
                    httplib::Response& response) const {
  const auto refuse = [&](int status, const char* why) {
    response.status = status;
    response.set_content(why, "text/plain");
  };
  if (!is_our_name(request.get_header_value("Host"))) {
    refuse(403, "Ask for this page by its address, as localhost, or by the name given to --web.\n");
  } else if (request.method != "GET" && request.method != "HEAD") {
    response.set_header("Allow", "GET, HEAD");
    refuse(405, "This page is read-only.\n");
  } else if (request.path == "/") {
    response.set_content(site.page(), "text/html; charset=utf-8");
  } else if (request.path == "/metrics") {
    response.set_content(site.metrics(), "text/plain; version=0.0.4; charset=utf-8");
  } else if (request.path == "/status") {
    response.set_content(site.status(), "application/json");
  } else if (request.path == "/news") {
    response.set_content(
        site.news(std::strtoull(request.get_param_value("after").c_str(), nullptr, 10)),
        "application/json");
  } else {
    refuse(404, "There is only /, /metrics and /status.\n");
  }
}

}  // namespace tailrace::web
