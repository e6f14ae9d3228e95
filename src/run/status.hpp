#pragma once

#include <string>

#include "cluster/tree.hpp"
#include "run/watch/watch.hpp"

/// What `tailrace status` shows.
namespace tailrace::runner {

std::string status_json(const std::string& domain, const Census& census, const RunState& state,
                        const detail::Tree::Counts& control, const Watch& watch);

/// Asks a run, and returns its answer as JSON or as a table. Throws InputError if there is no such
/// run, and Error if it does not answer.
std::string fetch_status(const std::string& domain, bool json);

}  // namespace tailrace::runner
