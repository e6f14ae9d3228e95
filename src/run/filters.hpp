#pragma once

#include <tailrace/compression.hpp>
#include <tailrace/filter.hpp>

#include "run/table_reader.hpp"

namespace tailrace::runner {

/// A channel's table `filter`.
Filter read_filter(const TableReader& reader);

/// A channel's `compress` and `level`.
Compression read_compression(const TableReader& reader);

}  // namespace tailrace::runner
