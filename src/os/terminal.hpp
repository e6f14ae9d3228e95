#pragma once

#include <cstddef>
#include <optional>

namespace tailrace::os {

/// The width of the terminal on standard error, if it is one.
std::optional<std::size_t> terminal_columns() noexcept;

/// Opens /dev/null in place of a closed standard stream, whose number a socket would else be given.
void fill_standard_streams() noexcept;

}  // namespace tailrace::os
