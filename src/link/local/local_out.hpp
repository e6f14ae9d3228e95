#pragma once

#include "link/rendezvous.hpp"

namespace tailrace::detail {

/// Says hello on a new connection to a receiver. The link opens when the answer comes.
/// `unanswered` is called if it is destroyed before then.
std::unique_ptr<OutLink> make_local_out(const LinkHost& host, const EndInfo& end, os::Fd socket,
                                        std::function<void()> unanswered = {});

}  // namespace tailrace::detail
