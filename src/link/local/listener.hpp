#pragma once

#include "link/rendezvous.hpp"

namespace tailrace::detail {

/// Links this end to every end of the same name in the domain's directory, now and as they come.
std::shared_ptr<Rendezvous> meet_locally(const LinkHost& host, const std::string& name,
                                         EndInfo end);

}  // namespace tailrace::detail
