#pragma once

// What the library's tests share: a private domain under a watchdog, payloads that can be checked,
// and threads and processes that can be waited for.

#include <gmock/gmock.h>
#include <netinet/in.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <functional>
#include <string>
#include <tailrace/node.hpp>
#include <thread>
#include <vector>

namespace tailrace {

inline void PrintTo(Status status, std::ostream* out) { *out << to_string(status); }

namespace test {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

inline constexpr std::size_t kib = 1024;
inline constexpr std::size_t mib = 1024 * kib;

/// For a wait that only a fault can make run out.
inline constexpr auto ample = 20s;
/// A test that hangs is ended by SIGALRM.
inline constexpr unsigned watchdog_seconds = 60;

template <class Condition>
[[nodiscard]] bool eventually(Condition condition) {
  for (const Deadline deadline(ample); !condition(); std::this_thread::sleep_for(200us)) {
    if (deadline.passed()) return false;
  }
  return true;
}

inline bool readable(int descriptor, std::chrono::milliseconds wait = {}) {
  pollfd watched{descriptor, POLLIN, 0};
  return ::poll(&watched, 1, static_cast<int>(wait.count())) == 1;
}

inline std::byte pattern_byte(std::uint64_t seed, std::size_t at) {
  return static_cast<std::byte>(((seed + 1) * 0x9e3779b97f4a7c15U >> 56U) + at + at / 251);
}

/// Large buffers are marked at both ends and sparsely in between.
inline std::size_t next_marked(std::size_t at, std::size_t size) {
  return at < 256 || size - at <= 256 ? at + 1 : std::min(at + 4093 + size / 64, size - 256);
}

inline void mark(std::span<std::byte> bytes, std::uint64_t seed) {
  for (std::size_t at = 0; at < bytes.size(); at = next_marked(at, bytes.size())) {
    bytes[at] = pattern_byte(seed, at);
  }
}

inline bool is_marked(std::span<const std::byte> bytes, std::uint64_t seed) {
  for (std::size_t at = 0; at < bytes.size(); at = next_marked(at, bytes.size())) {
    if (bytes[at] != pattern_byte(seed, at)) return false;
  }
  return true;
}

inline Buffer marked_buffer(Node& node, std::size_t size, std::uint64_t seed) {
  Buffer buffer = node.allocate(size, ample).value();
  mark(buffer.bytes(), seed);
  return buffer;
}

inline UserBytes marked_user_bytes(std::size_t size, std::uint64_t seed) {
  std::vector<std::byte> bytes(size);
  mark(bytes, seed);
  return UserBytes(bytes);
}

/// One part, whose payload is marked with its frame id.
inline Message numbered(Node& node, std::uint64_t frame, std::size_t size = 8,
                        std::uint32_t source = 0) {
  return {{.source = source, .frame = frame}, marked_buffer(node, size, frame)};
}

/// The frame id of a message made by numbered(). Throws if its payload has changed.
inline std::uint64_t number_of(const Message& message) {
  const Part& part = message[0];
  if (!is_marked(part.payload.view(), part.header.frame)) throw Error("a payload is damaged");
  return part.header.frame;
}

inline std::uint64_t next_number(Receiver& in) { return number_of(in.receive(ample).value()); }

/// Receives until the stream ends.
inline std::vector<std::uint64_t> remaining_numbers(Receiver& in) {
  for (std::vector<std::uint64_t> numbers;;) {
    Result<Message> message = in.receive(ample);
    if (message.status() == Status::end_of_stream) return numbers;
    numbers.push_back(number_of(message.value()));
  }
}

inline std::vector<std::uint64_t> numbers_below(std::uint64_t count) {
  std::vector<std::uint64_t> numbers;
  while (numbers.size() < count) numbers.push_back(numbers.size());
  return numbers;
}

/// Sends messages numbered from 0 until one is turned away, and returns how many were not.
inline std::uint64_t fill_window(Node& node, Sender& out, std::size_t size) {
  std::uint64_t sent = 0;
  while (out.try_send(numbered(node, sent, size))) ++sent;
  return sent;
}

inline void run_and_report(const std::function<void()>& body) {
  try {
    body();
  } catch (const std::exception& error) {
    ADD_FAILURE() << error.what();
  }
}

/// What the kernel says of one of this process's threads, or "".
inline std::string thread_status(const std::string& thread, const std::string& field) {
  std::ifstream status("/proc/self/task/" + thread + "/status");
  for (std::string line; std::getline(status, line);) {
    if (line.starts_with(field + ":\t")) return line.substr(field.size() + 2);
  }
  return "";
}

/// A thread that is joined when it goes, and whose exception fails the test.
class Thread {
 public:
  static constexpr const char* name = "test-thread";

  explicit Thread(std::function<void()> body)
      : thread_([this, body = std::move(body)] {
          ::prctl(PR_SET_NAME, name);
          id_ = ::gettid();
          run_and_report(body);
          done_ = true;
        }) {}
  ~Thread() { thread_.join(); }

  bool done() const { return done_; }

  /// Waits until it has stayed in one sleep over many looks, and so is past any short first one.
  [[nodiscard]] bool falls_asleep() const {
    std::string last;
    unsigned unchanged = 0;
    return eventually([&] {
             const std::string id = std::to_string(id_);
             const std::string sleeps = thread_status(id, "voluntary_ctxt_switches");
             const bool same = std::exchange(last, sleeps) == sleeps;
             unchanged = same && thread_status(id, "State").starts_with('S') ? unchanged + 1 : 0;
             return unchanged == 20 || done_;
           }) &&
           !done_;
  }

 private:
  std::atomic<pid_t> id_{0};
  std::atomic<bool> done_{false};
  std::thread thread_;
};

/// A real process. Start it before this one has any node or thread.
class Child {
 public:
  explicit Child(const std::function<void()>& body) {
    static_cast<void>(std::fflush(nullptr));
    id_ = ::fork();
    if (id_ < 0) throw Error("cannot fork");
    if (id_ != 0) return;
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);
    run_and_report(body);
    static_cast<void>(std::fflush(nullptr));
    ::_exit(testing::Test::HasFailure() ? 1 : 0);
  }
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child() {
    if (id_ == 0) return;
    ::kill(id_, SIGKILL);
    ::waitpid(id_, nullptr, 0);
  }

  /// Waits for it to exit.
  [[nodiscard]] bool succeeds() {
    int status = -1;
    ::waitpid(std::exchange(id_, 0), &status, 0);
    return status == 0;
  }

 private:
  pid_t id_ = 0;
};

/// An engine outlives its node while it ends its last links, and removes their sockets itself.
inline void remove_nodes_directory(const std::filesystem::path& directory) {
  std::error_code error;
  std::filesystem::remove_all(directory, error);
  EXPECT_TRUE(!error || error == std::errc::no_such_file_or_directory) << error.message();
}

/// Gives a test's nodes a directory of their own.
class Sandbox : public testing::Test {
 public:
  Sandbox() {
    if (::mkdtemp(directory_.data()) == nullptr) throw Error("cannot make " + directory_);
    ::alarm(watchdog_seconds);
  }
  ~Sandbox() override {
    ::alarm(0);
    // A call looks once more at its deadline, which would hide a lost wake-up.
    EXPECT_FALSE(first_deadline_.passed()) << "some wait may have lasted until its deadline";
    remove_nodes_directory(directory_);
  }

  Node make_node(NodeOptions options = {}) const {
    options.directory = directory_;
    if (options.domain.empty()) options.domain = "test";
    return Node(options);
  }

 private:
  std::string directory_ = testing::TempDir() + "tailrace-XXXXXX";
  Deadline first_deadline_{ample};
};

/// A port of the loopback interface that this process may listen on, and no other will be given.
class Port {
 public:
  Port() {
    const int on = 1;
    sockaddr_in address{AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {}};
    socklen_t size = sizeof address;
    auto* const plain = reinterpret_cast<sockaddr*>(&address);
    if (::bind(socket_, plain, size) != 0 || ::getsockname(socket_, plain, &size) != 0)
      throw Error("cannot find a free port");
    ::setsockopt(socket_, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    number_ = ntohs(address.sin_port);
  }
  Port(const Port&) = delete;
  Port& operator=(const Port&) = delete;
  ~Port() { ::close(socket_); }

  std::uint16_t number() const { return number_; }
  std::string place() const { return "127.0.0.1:" + std::to_string(number_); }

 private:
  int socket_ = ::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  std::uint16_t number_ = 0;
};

/// For what must hold over every kind of link. The parameter is an address's scheme.
class OverEveryLink : public Sandbox, public testing::WithParamInterface<std::string> {
 public:
  static auto schemes() { return testing::Values("inproc", "local"); }
  static auto schemes_with_network() { return testing::Values("inproc", "local", "tcp", "ucx"); }
  static std::string label(const testing::TestParamInfo<std::string>& info) { return info.param; }

  /// There payloads move, and news of one end reaches the other a little after the call.
  static bool over_network() { return GetParam() != "inproc" && GetParam() != "local"; }
  /// Whether the condition holds at once on one host, or soon over a network.
  template <class Condition>
  [[nodiscard]] static bool soon(Condition condition) {
    return over_network() ? eventually(condition) : condition();
  }
  /// Whether the sender knows that all but `count` of its messages have been taken.
  [[nodiscard]] static bool has_queued(const Sender& out, std::uint64_t count) {
    return soon([&] { return out.stats().queued == count; });
  }
  std::string address(const std::string& name = "data") const {
    return GetParam() + "://" + (over_network() ? port_.place() + "/" : "") + name;
  }

 private:
  Port port_;
};

}  // namespace test
}  // namespace tailrace
