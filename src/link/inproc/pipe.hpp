#pragma once

#include <utility>

#include "link/rendezvous.hpp"

namespace tailrace::detail {

/// A link between two threads: a ring of messages, moved in and out as they are.
std::pair<std::unique_ptr<OutLink>, std::unique_ptr<InLink>> make_pipe(
    const EndInfo& sender, const std::string& sender_name, const EndInfo& receiver,
    const std::string& receiver_name);

}  // namespace tailrace::detail
