#pragma once

#include "link/rendezvous.hpp"

namespace tailrace::detail {

/// Links this end, at once, to every end of the same name and domain in this process.
std::shared_ptr<Rendezvous> meet_in_process(const LinkHost& host, const std::string& name,
                                            EndInfo end);

}  // namespace tailrace::detail
