// One channel of the public API, worked from standard input. Each line is a call, and is answered
// by a line that starts with its status. A part is written as "x" and its bytes in hexadecimal.

#include <charconv>
#include <deque>
#include <iostream>
#include <optional>
#include <sstream>
#include <string>
#include <tailrace/node.hpp>
#include <tailrace/request.hpp>

namespace {

using tailrace::Message;
using tailrace::Result;

std::string told(const Result<>& result) {
  return std::string(to_string(result.status())) + (result ? "" : ": " + result.reason());
}

std::string told(const Result<>& result, const Message& message) {
  constexpr std::string_view digits = "0123456789abcdef";
  std::string line = told(result);
  for (const tailrace::Part& part : message) {
    line += " x";
    for (const std::byte byte : part.payload.view()) {
      line += digits[std::to_integer<unsigned>(byte) / 16];
      line += digits[std::to_integer<unsigned>(byte) % 16];
    }
  }
  return line;
}

class End {
 public:
  explicit End(std::size_t memory) : node_({.memory = memory}) {}

  std::string obey(const std::string& line) {
    words_ = std::istringstream(line);
    const auto call = next<std::string>();
    if (call == "open") return open();
    if (call == "send") return told(out_.value().send(parts()));
    if (call == "fill") return fill(next<std::size_t>());
    if (call == "wait") return told(out_.value().wait_for_receivers(next<std::size_t>()));
    if (call == "close") return told(out_.value().close(tailrace::Deadline::never()));
    if (call == "undelivered") return "ok " + std::to_string(out_.value().stats().undelivered);
    if (call == "copied") return "ok " + std::to_string(node_.stats().bytes_copied);
    if (call == "receive" || call == "headers") {
      Result<Message> message = in_.value().receive();
      return call == "receive" ? told(message, *message) : told(message) + headers(*message);
    }
    return converse(call);
  }

 private:
  template <class T>
  T next() {
    T value{};
    words_ >> value;
    return value;
  }

  Message parts() {
    Message message;
    for (std::string word; words_ >> word;) {
      tailrace::Buffer payload = node_.allocate(word.size() / 2).value();
      const char* digits = word.data() + 1;
      for (std::byte& byte : payload.bytes()) {
        unsigned value = 0;
        digits = std::from_chars(digits, digits + 2, value, 16).ptr;
        byte = static_cast<std::byte>(value);
      }
      message.add({}, std::move(payload));
    }
    return message;
  }

  static std::string headers(const Message& message) {
    std::ostringstream line;
    for (const auto& [header, payload] : message) {
      line << ' ' << header.source << '/' << header.frame << '/' << header.index
           << (header.last ? "." : "");
    }
    return line.str();
  }

  std::string open() {
    const auto kind = next<std::string>();
    const auto address = next<std::string>();
    if (kind == "push") out_ = node_.push(address);
    if (kind == "pull") in_ = node_.pull(address);
    if (kind == "publish") out_ = node_.publish(address);
    if (kind == "subscribe") in_ = node_.subscribe(address);
    if (kind == "by-frame") out_ = node_.push_by_frame(address, 2);
    if (kind == "requester") client_.emplace(node_, address);
    if (kind == "replier") server_.emplace(node_, address);
    if (kind == "pair") {
      tailrace::Pair pair = open_pair(node_, address);
      out_ = std::move(pair.out);
      in_ = std::move(pair.in);
    }
    return "ok";
  }

  /// Sends messages that start with their number until there is no credit, and says how many.
  std::string fill(std::size_t size) {
    for (unsigned count = 0;; ++count) {
      tailrace::Buffer payload = node_.allocate(size).value();
      payload.bytes()[0] = static_cast<std::byte>(count);
      if (!out_.value().try_send({{}, std::move(payload)})) return "ok " + std::to_string(count);
    }
  }

  /// Replies are awaited oldest first, and requests answered newest first.
  std::string converse(const std::string& call) {
    if (call == "ask") {
      asked_.push_back(async_request(client_.value(), parts()));
    } else if (call == "await") {
      Result<Message> reply = asked_.at(0).get();
      asked_.pop_front();
      return told(reply, *reply);
    } else if (call == "take") {
      return told({}, taken_.emplace_front(server_.value().receive().value()).message);
    } else if (call == "reply" || call == "refuse") {
      call == "reply" ? taken_.at(0).reply(parts()).value()
                      : taken_.at(0).refuse(next<std::string>());
      taken_.pop_front();
    } else {
      return "no such call";
    }
    return "ok";
  }

  tailrace::Node node_;
  std::optional<tailrace::Sender> out_;
  std::optional<tailrace::Receiver> in_;
  std::optional<tailrace::Requester> client_;
  std::optional<tailrace::Replier> server_;
  std::deque<tailrace::Future<Message>> asked_;
  std::deque<tailrace::Request> taken_;
  std::istringstream words_;
};

}  // namespace

int main(int argc, char** argv) try {
  End end(argc > 1 ? std::stoul(argv[1]) : tailrace::NodeOptions{}.memory);
  for (std::string line; std::getline(std::cin, line); std::cout.flush()) {
    try {
      std::cout << end.obey(line) << '\n';
    } catch (const tailrace::Error& error) {
      std::cout << "Error: " << error.what() << '\n';
    }
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
