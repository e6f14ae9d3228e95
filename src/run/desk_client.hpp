#pragma once

#include <string>

#include "run/control.hpp"

namespace tailrace::runner {

/// The domain of the one run that lives on this host. Throws InputError if there is not just one.
std::string only_live_run();

/// Throws InputError if there is no such run, and Error if it does not answer.
Reply ask_run(const std::string& domain, const Request& request);

}  // namespace tailrace::runner
