#include "link/ucx/library.hpp"

#include <fmt/core.h>

#include <tailrace/rail.hpp>

#include "os/module.hpp"

namespace tailrace::detail::ucx {
namespace {

Library load() {
  // As it loads, UCX would take five signals, patch mmap() and print. It reads these only from the
  // environment, where the user's own settings stand.
  const os::Module module("libucp.so.0", "install libucx0 to use ucx:// addresses",
                          {{"UCX_HANDLE_ERRORS", "none"},
                           {"UCX_ERROR_SIGNALS", ""},
                           {"UCX_DEBUG_SIGNO", "0"},
                           {"UCX_MEM_EVENTS", "no"},
                           {"UCX_LOG_LEVEL", "fatal"},
                           {"UCX_TCP_CM_REUSEADDR", "y"},
                           {"UCX_RDMA_CM_REUSEADDR", "y"},
                           {"UCX_TCP_TX_SEG_SIZE", "256k"},
                           {"UCX_TCP_RX_SEG_SIZE", "256k"}});
  Library calls;
#define TAILRACE_UCX_FIND(name) \
  calls.name = reinterpret_cast<decltype(calls.name)>(module.find(#name));
  TAILRACE_UCX_CALLS(TAILRACE_UCX_FIND)
#undef TAILRACE_UCX_FIND
  return calls;
}

}  // namespace

const Library& library() {
  static const Library loaded = load();
  return loaded;
}

void check(ucs_status_t status, const char* action) {
  if (status == UCS_OK) return;
  throw RailError(fmt::format("UCX {}: {}", action, library().ucs_status_string(status)),
                  status == UCS_ERR_CONNECTION_RESET || status == UCS_ERR_NOT_CONNECTED ||
                      status == UCS_ERR_REJECTED);
}

}  // namespace tailrace::detail::ucx
