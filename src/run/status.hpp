#pragma once

#include <string>
#include <string_view>

#include "run/replica.hpp"

/// What `tailrace status` shows.
namespace tailrace::runner {

/// The supervisor's socket in its domain's directory.
inline constexpr std::string_view status_entry = "supervisor";

std::string status_json(const std::string& domain, const Replicas& replicas);

/// Asks a run, and returns its answer as JSON or as a table. Throws InputError if there is no such
/// run, and Error if it does not answer.
std::string fetch_status(const std::string& domain, bool json);

}  // namespace tailrace::runner
