#pragma once

// libzmq, loaded at run time, so that a program which never names it does not need it.

#include <zmq.h>

namespace tailrace::detail::zmq {

// clang-format off
#define TAILRACE_ZMQ_CALLS(call) \
  call(zmq_ctx_new) call(zmq_ctx_term) call(zmq_socket) call(zmq_close) call(zmq_setsockopt) \
  call(zmq_getsockopt) call(zmq_bind) call(zmq_connect) call(zmq_disconnect) \
  call(zmq_socket_monitor) call(zmq_msg_init) call(zmq_msg_init_data) call(zmq_msg_close) \
  call(zmq_msg_move) call(zmq_msg_data) call(zmq_msg_size) call(zmq_msg_more) call(zmq_msg_send) \
  call(zmq_msg_recv) call(zmq_errno) call(zmq_strerror)
// clang-format on

struct Library {
// NOLINTNEXTLINE(bugprone-macro-parentheses): it is a name
#define TAILRACE_ZMQ_MEMBER(name) decltype(&::name) name = nullptr;
  TAILRACE_ZMQ_CALLS(TAILRACE_ZMQ_MEMBER)
#undef TAILRACE_ZMQ_MEMBER
};

/// Throws Error if libzmq is not installed.
const Library& library();

}  // namespace tailrace::detail::zmq
