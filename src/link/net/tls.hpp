#pragma once

#include <tailrace/rail.hpp>

#include "link/net/key.hpp"

namespace tailrace::detail::net {

/// TLS 1.3 over any rail, with a shared secret in place of certificates, and fresh keys for each
/// connection. Reading drives the handshake, and writes return 0 until it is done.
std::unique_ptr<Rail> encrypted(std::unique_ptr<Rail> plain, const Digest& secret, bool dialled);

}  // namespace tailrace::detail::net
