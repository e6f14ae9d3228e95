#include "channel/zmq/library.hpp"

#include "os/module.hpp"

namespace tailrace::detail::zmq {
namespace {

Library load() {
  const os::Module module("libzmq.so.5", "install libzmq5 to reach ZeroMQ peers", {});
  Library calls;
#define TAILRACE_ZMQ_FIND(name) \
  calls.name = reinterpret_cast<decltype(calls.name)>(module.find(#name));
  TAILRACE_ZMQ_CALLS(TAILRACE_ZMQ_FIND)
#undef TAILRACE_ZMQ_FIND
  return calls;
}

}  // namespace

const Library& library() {
  static const Library loaded = load();
  return loaded;
}

}  // namespace tailrace::detail::zmq
