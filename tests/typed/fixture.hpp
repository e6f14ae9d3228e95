#pragma once

#include <tailrace/array.hpp>

#include "sandbox.hpp"

namespace physics {

struct Track {
  double pt;
  double eta;
  double phi;
};

/// Too large to travel inline, and as strictly aligned as may be.
struct alignas(64) Calibration {
  std::array<float, 100> gains;
  int version = 3;
};

}  // namespace physics

namespace tailrace::test {

using physics::Calibration;
using physics::Track;

/// The text of the Error that the call throws.
inline std::string error_of(const std::function<void()>& call) {
  try {
    call();
  } catch (const Error& error) {
    return error.what();
  }
  return "(no error)";
}

#define EXPECT_ERROR(statement, words) EXPECT_THAT(error_of([&] { statement; }), HasSubstr(words))

/// Two nodes and a channel: on the heap for threads, and in shared memory for processes.
class TypedLink : public OverEveryLink {
 protected:
  Message pass(Message message) {
    out.send(std::move(message), ample).value();
    return in.receive(ample).value();
  }

  std::uint64_t bytes_copied() const {
    return node.stats().bytes_copied + other.stats().bytes_copied;
  }

  const NodeOptions options{.pool = GetParam() == "inproc" ? Memory::heap : Memory::shared};
  Node node = make_node(options);
  Node other = make_node(options);
  Sender out = node.push(address());
  Receiver in = other.pull(address());
};

/// One node, with a pool of 1 MiB.
class TypedNode : public Sandbox {
 protected:
  std::size_t allocated() const { return node.stats().bytes_allocated; }

  Node node = make_node({.name = "small", .memory = mib});
};

}  // namespace tailrace::test
