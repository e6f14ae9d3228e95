#pragma once

#include <cstddef>
#include <optional>

#include "os/fd.hpp"

namespace tailrace::os {

/// The width of the terminal on standard error, if it is one.
std::optional<std::size_t> terminal_columns() noexcept;

/// Opens /dev/null in place of a closed standard stream, whose number a socket would else be given.
void fill_standard_streams() noexcept;

bool output_is_terminal() noexcept;

/// Keeps standard output for data_output(). What is printed from now on, here or by a child, goes
/// to standard error. Before any other thread starts.
void reserve_standard_output();
/// A descriptor for what standard output was at first.
Fd data_output();

}  // namespace tailrace::os
