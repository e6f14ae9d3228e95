#pragma once

#include <string>

#include "os/domain.hpp"
#include "run/control.hpp"

namespace tailrace::runner {

/// The domain of the one run that lives on this host. Throws InputError if there is not just one.
std::string only_live_run();

InputError no_run_in(const os::DomainDirectory& domain);
InputError run_has_ended(const os::DomainDirectory& domain);

/// Throws InputError if there is no such run, and Error if it does not answer.
Reply ask_run(const std::string& domain, const Request& request);

}  // namespace tailrace::runner
