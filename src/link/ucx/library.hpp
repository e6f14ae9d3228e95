#pragma once

// UCX, loaded at run time, so that a program which never names it neither needs it nor pays for it.

#include <ucp/api/ucp.h>

namespace tailrace::detail::ucx {

// clang-format off
#define TAILRACE_UCX_CALLS(call) \
  call(ucp_config_read) call(ucp_config_modify) call(ucp_config_release) \
  call(ucp_init_version) call(ucp_cleanup) call(ucp_worker_create) \
  call(ucp_worker_destroy) call(ucp_worker_get_efd) call(ucp_worker_progress) \
  call(ucp_worker_arm) call(ucp_worker_set_am_recv_handler) call(ucp_listener_create) \
  call(ucp_listener_query) call(ucp_listener_reject) \
  call(ucp_ep_create) call(ucp_ep_close_nbx) call(ucp_am_send_nbx) \
  call(ucp_am_recv_data_nbx) call(ucp_am_data_release) call(ucp_request_check_status) \
  call(ucp_request_free) \
  call(ucs_status_string)
// clang-format on

struct Library {
// NOLINTNEXTLINE(bugprone-macro-parentheses): it is a name
#define TAILRACE_UCX_MEMBER(name) decltype(&::name) name = nullptr;
  TAILRACE_UCX_CALLS(TAILRACE_UCX_MEMBER)
#undef TAILRACE_UCX_MEMBER
};

/// Throws Error if UCX is not installed.
const Library& library();

/// Throws RailError unless the status is UCS_OK. `action` reads as in "cannot connect".
void check(ucs_status_t status, const char* action);

}  // namespace tailrace::detail::ucx
