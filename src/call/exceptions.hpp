#pragma once

#include <tailrace/message.hpp>

#include "call/note.hpp"

namespace tailrace::detail {

class NodeCore;

/// In a catch block. Fills in the note's kind and word.
Message describe_exception(NodeCore& node, int own_rank, CallNote& note);
[[noreturn]] void throw_described(const Message& description);

}  // namespace tailrace::detail
