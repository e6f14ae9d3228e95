// The actors of these tests: each has one node, and answers each command with a line.

#include <sys/resource.h>

#include <iostream>
#include <optional>
#include <sstream>

#include "persistent/inspect.hpp"

namespace tailrace::test {
namespace {

class Member {
 public:
  explicit Member(const NodeOptions& options) : node_(options) {}

  std::string obey(const std::string& line) {
    std::string verb;
    std::string name;
    std::uint64_t first = 0;
    std::uint64_t second = 0;
    std::istringstream(line) >> verb >> name >> first >> second;
    if (verb == "publish") return std::to_string(publish_marked(node_, name, first).value());
    if (verb == "burst") {
      for (std::uint64_t i = 0; i < second; ++i) {
        std::cout << publish_marked(node_, name, first + i).value() << ':' << first + i << ' ';
      }
      return "";
    }
    if (verb == "get") return keep(persistent::get(node_, name, ample));
    if (verb == "peek") return keep(persistent::get(node_, name, Deadline::immediate()));
    if (verb == "newer") return keep(persistent::get_newer(node_, name, first, ample));
    if (verb == "remove") return persistent::remove(node_, name).value() ? "ok" : "absent";
    if (verb == "list") return listed(node_);
    if (verb == "kept") return describe(snapshot_);
    if (verb == "superseded") return snapshot_.superseded() ? "1" : "0";
    if (verb == "inode") return std::to_string(inode_under(snapshot_.view().data()));
    if (verb == "files") return std::to_string(files_open(name));
    if (verb == "maps") return std::to_string(files_mapped(name));
    if (verb == "copied") return std::to_string(node_.stats().bytes_copied);
    if (verb == "held-inode") return std::to_string(inode_under(held_[0].payload.view().data()));
    if (verb == "held-seed") return std::to_string(number_of(held_));
    if (verb == "senders") return std::to_string(in_->stats().senders);
    act(verb, name, first);
    return "ok";
  }

 private:
  void act(const std::string& verb, const std::string& name, std::uint64_t number) {
    if (verb == "push") {
      out_ = node_.push("local://" + name);
    } else if (verb == "await") {
      out_->wait_for_receivers(number, ample).value();
    } else if (verb == "pull") {
      in_ = node_.pull("local://" + name);
    } else if (verb == "send-slice") {
      Part& part = snapshot_.part();
      out_->send({part.header, part.payload.slice(slice_offset, slice_size)}, ample).value();
    } else if (verb == "take") {
      held_ = in_->receive(ample).value();
    } else if (verb == "forward") {
      out_->send(std::move(held_), ample).value();
    } else if (verb == "let-go") {
      snapshot_ = {};
      held_ = {};
    } else if (verb == "limit") {
      rlimit limit{};
      ::getrlimit(RLIMIT_NOFILE, &limit);
      limit.rlim_cur = std::stoul(name);
      ::setrlimit(RLIMIT_NOFILE, &limit);
    } else if (verb != "ready") {
      throw Error("unknown command");
    }
  }

  std::string keep(Result<persistent::Snapshot> snapshot) {
    snapshot_ = std::move(snapshot.value());
    return describe(snapshot_);
  }

  Node node_;
  std::optional<Sender> out_;
  std::optional<Receiver> in_;
  persistent::Snapshot snapshot_;
  Message held_;
};

}  // namespace
}  // namespace tailrace::test

int main(int argc, char** argv) {
  if (argc != 5 || std::string_view(argv[1]) != "--actor") {
    testing::InitGoogleMock(&argc, argv);
    return RUN_ALL_TESTS();
  }
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  tailrace::test::Member member({.name = argv[3], .directory = argv[2]});
  for (std::string line; std::getline(std::cin, line); std::cout << '\n' << std::flush) {
    try {
      std::cout << member.obey(line);
    } catch (const tailrace::Error& error) {
      std::cout << error.what();
    }
  }
  return 0;
}
