#pragma once

#include "link/rendezvous.hpp"
#include "os/socket.hpp"

namespace tailrace::detail {

/// Answers a sender's first packet. Throws Error, having told the sender why, if it is refused.
std::unique_ptr<InLink> make_local_in(const LinkHost& host, const EndInfo& end, os::Fd socket,
                                      os::Packet& hello);

/// Makes that link and hands it to the end, or else a complaint.
void admit_local_sender(const LinkHost& host, const EndInfo& end, os::Fd socket, os::Packet& hello);

}  // namespace tailrace::detail
