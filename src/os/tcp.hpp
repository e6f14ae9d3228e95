#pragma once

#include <memory>
#include <tailrace/rail.hpp>

namespace tailrace::os {

/// Rails that are TCP connections, over IPv4 or IPv6.
std::shared_ptr<RailKind> tcp_rails();

}  // namespace tailrace::os
