#pragma once

// What the manual's blocks take for granted. Each is included where it makes sense, and a test then
// checks what it has done.

#include <gtest/gtest.h>

#include <tailrace/tailrace.hpp>
#include <thread>

// A block may make what it does not use, and two may use one name.
#pragma GCC diagnostic ignored "-Wunused-variable"
#pragma GCC diagnostic ignored "-Wunused-but-set-variable"
#pragma GCC diagnostic ignored "-Wshadow"

namespace manual {

using namespace std::chrono_literals;

/// A node with a channel to itself.
struct Loop : testing::Test {
  tailrace::Node node;
  tailrace::Sender out = node.push("local://loop");
  tailrace::Receiver in = node.pull("local://loop");
};

inline tailrace::Message message_of(tailrace::Node& node, const tailrace::Header& header) {
  tailrace::Buffer payload = node.allocate(1000).value();
  std::ranges::fill(payload.bytes(), std::byte{1});
  return {header, std::move(payload)};
}

inline double chi2_of(int run, const std::string& model = "") {
  return run + static_cast<double>(model.size());
}

/// The main() of the page on workers, and that of the device with this name.
int farm();
int device(const std::string& name, char** argv);

}  // namespace manual
