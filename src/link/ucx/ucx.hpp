#pragma once

#include <memory>
#include <tailrace/rail.hpp>

namespace tailrace::detail {

/// Rails that are UCX endpoints. UCX is loaded when an address first names one.
std::shared_ptr<RailKind> ucx_rails();

}  // namespace tailrace::detail
