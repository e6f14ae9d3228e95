#pragma once

#include <string>

#include "run/root/outcome.hpp"

namespace tailrace::runner {

/// The closing words of a run, for people.
std::string summary(const Outcome& outcome);

}  // namespace tailrace::runner
