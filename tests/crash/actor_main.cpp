// The program's entry, and what it does as an actor. Every payload that an actor sends can be told
// from its header alone, and is checked when it arrives, and again when it is let go.

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <deque>
#include <filesystem>
#include <fstream>
#include <future>
#include <iostream>
#include <map>
#include <mutex>
#include <set>
#include <sstream>
#include <tailrace/node.hpp>

#include "crash/actor.hpp"

// Otherwise each of some hundred processes would wait for a second as it exits.
extern "C" const char* __tsan_default_options() { return "atexit_sleep_ms=0"; }

namespace tailrace::crash {
namespace {

/// A command, and its arguments from 1 on.
class Words {
 public:
  explicit Words(const std::string& line) {
    std::istringstream stream(line);
    for (std::string word; stream >> word;) words_.push_back(word);
  }
  const std::string& operator[](std::size_t index) const { return words_.at(index); }
  std::uint64_t number(std::size_t index, std::uint64_t otherwise = 0) const {
    return index < words_.size() ? std::stoull(words_[index]) : otherwise;
  }
  std::string address() const { return "local://" + words_.at(1); }

 private:
  std::vector<std::string> words_;
};

/// Never 0, which is what scribbling leaves, and what discarded pages read as.
std::byte filling_of(const Header& header) {
  return static_cast<std::byte>((header.frame * 2 + header.index) % 251 + 1);
}

void verify(const Message& message) {
  std::uint32_t index = 0;
  for (const Part& part : message) {
    const auto bytes = part.payload.view();
    if (part.header.frame != message[0].header.frame || part.header.index != index ||
        part.header.last != (index + 1 == message.size()) || bytes.empty() ||
        bytes[0] != filling_of(part.header) ||
        std::memcmp(bytes.data(), bytes.data() + 1, bytes.size() - 1) != 0) {
      throw Error(fmt::format("frame {} is torn or overwritten", message[0].header.frame));
    }
    ++index;
  }
}

std::string describe(const Result<>& result) {
  return result ? "ok" : fmt::format("{}: {}", to_string(result.status()), result.reason());
}

/// Descriptors and shared mappings, but for the event sets that threads keep for sleeping on.
std::uint64_t count_resources() {
  std::uint64_t count = 0;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
    std::error_code closed;
    const std::string target = std::filesystem::read_symlink(entry, closed);
    count += !closed && target.find("eventpoll") == std::string::npos ? 1 : 0;
  }
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    count += line.find("memfd:tailrace") != std::string::npos ? 1 : 0;
  }
  return count;
}

/// Connects without the library's own checks, and waits to be hung up on.
void intrude(const std::string& path) {
  const os::Fd file = os::Fd::open([&] { return ::open(path.c_str(), O_PATH); });
  const os::Fd socket = os::Fd::open([] { return ::socket(AF_UNIX, SOCK_SEQPACKET, 0); });
  sockaddr_un address{.sun_family = AF_UNIX, .sun_path = {}};
  fmt::format("/proc/self/fd/{}", file.get()).copy(address.sun_path, sizeof address.sun_path - 1);
  if (::connect(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) {
    os::fail("cannot connect");
  }
  if (char letter = 0; ::read(socket.get(), &letter, 1) > 0) throw Error("it was answered");
}

/// Commands may run beside each other, once all the channels that they use are open.
class Player {
 public:
  explicit Player(NodeOptions options) : options_(std::move(options)), node_(options_) {}

  /// Returns whether all that ran in the background went well.
  bool play() {
    for (std::string line; std::getline(std::cin, line);) std::cout << answer(line) << '\n';
    node_.close();
    for (const auto& child : children_) ::waitpid(child, nullptr, 0);
    const std::string outcome = finish();
    if (outcome != "ok") std::cerr << options_.name << ": " << outcome << '\n';
    return outcome == "ok";
  }

 private:
  std::string answer(const std::string& line) {
    try {
      if (line.starts_with('&')) {
        background_.push_back(
            std::async(std::launch::async, [this, line] { return answer(line.substr(1)); }));
        return "ok";
      }
      const Words words(line);
      if (const auto count = measure(words)) return std::to_string(*count);
      if (arrange(words) || move_messages(words) || strain(words)) return "ok";
      return report(words);
    } catch (const std::exception& error) {
      return fmt::format("threw: {}", error.what());
    }
  }

  bool arrange(const Words& words) {
    const std::string& verb = words[0];
    if (verb == "push") {
      senders_.insert_or_assign(words[1], node_.push(words.address()));
    } else if (verb == "publish") {
      senders_.insert_or_assign(words[1], node_.publish(words.address()));
    } else if (verb == "pull") {
      receivers_.insert_or_assign(words[1], node_.pull(words.address(), endless));
    } else if (verb == "subscribe") {
      receivers_.insert_or_assign(words[1], node_.subscribe(words.address(), endless));
    } else if (verb == "await") {
      senders_.at(words[1]).wait_for_receivers(words.number(2)).value();
    } else if (verb == "close") {
      senders_.erase(words[1]);
      receivers_.erase(words[1]);
    } else if (verb == "new-node") {  // Destroys the old one, and keeps what is held.
      node_ = Node(options_);
      senders_.clear();
      receivers_.clear();
    } else {
      return false;
    }
    return true;
  }

  bool move_messages(const Words& words) {
    const std::string& verb = words[0];
    if (verb == "send") {  // CHANNEL FIRST COUNT [SIZE [PARTS]]
      for (std::uint64_t i = 0; i < words.number(3); ++i) {
        Message message = make(words.number(2) + i, words.number(4, block), words.number(5, 1));
        senders_.at(words[1]).send(std::move(message)).value();
      }
    } else if (verb == "take") {  // CHANNEL COUNT
      for (std::uint64_t i = 0; i < words.number(2); ++i) hold(next(words[1]).value());
    } else if (verb == "forward") {  // CHANNEL COUNT, oldest first
      for (std::uint64_t i = 0; i < words.number(2); ++i) {
        senders_.at(words[1]).send(oldest()).value();
      }
    } else if (verb == "share") {  // CHANNEL: sends all that is held, and goes on holding it
      for (Message& message : held_) senders_.at(words[1]).send(message.share()).value();
    } else if (verb == "keep") {  // COUNT: lets go of all but the newest
      keep(words.number(1));
    } else if (verb == "check") {
      const std::lock_guard lock(mutex_);
      std::for_each(held_.begin(), held_.end(), verify);
    } else if (verb == "relay") {  // FROM TO, until the node closes
      while (auto message = next(words[1])) {
        if (!senders_.at(words[2]).send(std::move(*message))) break;
      }
    } else if (verb == "drain") {  // CHANNEL KEPT, until the node closes
      while (auto message = next(words[1])) {
        if (!hold(std::move(*message))) throw Error("a frame came twice");
        keep(words.number(2));
      }
    } else {
      return false;
    }
    return true;
  }

  bool strain(const Words& words) {
    const std::string& verb = words[0];
    if (verb == "limit") {  // DESCRIPTORS
      rlimit limit{};
      ::getrlimit(RLIMIT_NOFILE, &limit);
      limit.rlim_cur = words.number(1);
      if (::setrlimit(RLIMIT_NOFILE, &limit) != 0) os::fail("cannot set the limit");
    } else if (verb == "become") {  // USER
      if (::setuid(static_cast<uid_t>(words.number(1))) != 0) os::fail("cannot change user");
    } else if (verb == "intrude") {  // PATH
      intrude(words[1]);
    } else if (verb == "fork") {  // The child takes the commands, up to `exit`.
      fork_and_wait();
    } else if (verb == "exit") {
      ::_exit(0);
    } else if (verb == "fork-idler") {  // The child lives until the test hangs up.
      children_.push_back(::fork());
      if (children_.back() == 0) idle();
    } else {
      return false;
    }
    return true;
  }

  std::optional<std::uint64_t> measure(const Words& words) {
    const std::string& what = words[0];
    if (what == "scribble") return scribble();
    if (what == "resources") return count_resources();
    if (what == "pid") return ::getpid();
    if (what == "allocated") return node_.stats().bytes_allocated;
    if (what == "lent") return node_.stats().bytes_lent;
    if (what == "borrowed") return node_.stats().bytes_borrowed;
    if (what == "copied") return node_.stats().bytes_copied;
    if (what == "senders") return receivers_.at(words[1]).stats().senders;
    if (what == "receivers") return senders_.at(words[1]).stats().receivers;
    if (what == "lost") return senders_.at(words[1]).stats().lost;
    if (what == "undelivered") return senders_.at(words[1]).stats().undelivered;
    if (what == "queued") return senders_.at(words[1]).stats().queued;
    const std::lock_guard lock(mutex_);
    if (what == "seen") return seen_.size();
    if (what == "saw") return seen_.count(words.number(1));
    if (what == "writable") {
      return std::count_if(held_.begin(), held_.end(),
                           [](const Message& message) { return message[0].payload.writable(); });
    }
    return std::nullopt;
  }

  /// Single calls, whose failure is an answer. A last argument gives a deadline in milliseconds.
  std::string report(const Words& words) {
    const auto deadline = [&](std::size_t index) {
      return std::chrono::milliseconds(words.number(index, 3'600'000));
    };
    const std::string& verb = words[0];
    if (verb == "receive") {  // CHANNEL
      auto message = receivers_.at(words[1]).receive(deadline(2));
      if (message) hold(std::move(*message));
      return describe(message);
    }
    if (verb == "offer") {  // CHANNEL FRAME SIZE
      return describe(
          senders_.at(words[1]).send(make(words.number(2), words.number(3), 1), deadline(4)));
    }
    if (verb == "allocate") return describe(node_.allocate(words.number(1), deadline(2)));
    if (verb == "finish") return finish();
    if (verb != "frames") throw Error("no such command");
    std::string frames;
    const std::lock_guard lock(mutex_);
    for (const Message& message : held_) {
      frames += fmt::format("{}{}", frames.empty() ? "" : " ", message[0].header.frame);
    }
    return frames;
  }

  Message make(std::uint64_t frame, std::size_t size, std::size_t parts) {
    Message message;
    for (std::uint32_t index = 0; index < parts; ++index) {
      const Header header{.frame = frame, .index = index, .last = index + 1 == parts};
      Buffer payload = node_.allocate(size).value();
      std::memset(payload.bytes().data(), static_cast<int>(filling_of(header)), size);
      message.add(header, std::move(payload));
    }
    return message;
  }

  /// Fails only once the node has closed.
  Result<Message> next(const std::string& channel) {
    for (;;) {
      auto message = receivers_.at(channel).receive();
      if (message.status() == Status::peer_lost) continue;
      if (message.status() != Status::closed) verify(message.value());
      return message;
    }
  }

  /// Returns whether the frame is new here.
  bool hold(Message message) {
    verify(message);
    const std::lock_guard lock(mutex_);
    held_.push_back(std::move(message));
    return seen_.insert(held_.back()[0].header.frame).second;
  }

  Message oldest() {
    const std::lock_guard lock(mutex_);
    if (held_.empty()) throw Error("nothing is held");
    Message message = std::move(held_.front());
    held_.pop_front();
    return message;
  }

  void keep(std::size_t count) {
    const std::lock_guard lock(mutex_);
    while (held_.size() > count) {
      const Message message = std::move(held_.front());
      held_.pop_front();
      verify(message);
    }
  }

  /// Overwrites all the blocks that the pool will give, and returns how many that was.
  std::uint64_t scribble() {
    std::vector<Buffer> buffers;
    while (auto buffer = node_.try_allocate(block)) {
      std::memset(buffer->bytes().data(), 0, block);
      buffers.push_back(std::move(*buffer));
    }
    return buffers.size();
  }

  std::string finish() {
    std::string outcome = "ok";
    for (auto& work : std::exchange(background_, {})) {
      if (std::string result = work.get(); result != "ok") outcome = std::move(result);
    }
    return outcome;
  }

  /// The child answers `fork`, and the parent answers the child's `exit`.
  static void fork_and_wait() {
    const pid_t child = ::fork();
    if (child == 0) {
      ::prctl(PR_SET_PDEATHSIG, SIGKILL);
      return;
    }
    int status = -1;
    ::waitpid(child, &status, 0);
    if (status != 0) throw Error(fmt::format("the child ended with wait status {}", status));
  }

  [[noreturn]] static void idle() {
    pollfd hang_up{STDIN_FILENO, POLLRDHUP, 0};
    ::poll(&hang_up, 1, -1);
    ::_exit(0);
  }

  /// Senders come and go without ending the stream.
  static constexpr ReceiverOptions endless{.senders = 1'000'000};

  const NodeOptions options_;
  Node node_;
  std::map<std::string, Sender> senders_;
  std::map<std::string, Receiver> receivers_;
  std::vector<pid_t> children_;

  std::mutex mutex_;
  std::deque<Message> held_;
  std::set<std::uint64_t> seen_;

  std::vector<std::future<std::string>> background_;
};

}  // namespace
}  // namespace tailrace::crash

int main(int argc, char** argv) {
  if (argc == 5 && std::string_view(argv[1]) == "--actor") {
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);
    std::signal(SIGPIPE, SIG_DFL);  // Whoever runs the tests may have been ignoring it.
    std::cout << std::unitbuf;
    tailrace::crash::Player player(
        {.name = argv[3], .memory = std::stoull(argv[4]), .directory = argv[2]});
    return player.play() ? 0 : 1;
  }
  testing::InitGoogleMock(&argc, argv);
  return RUN_ALL_TESTS();
}
