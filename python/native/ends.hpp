#pragma once

// Senders and receivers as Python holds them.

#include <tailrace/channel.hpp>

#include "calls.hpp"

namespace tailrace::python {

/// Each gives a new object of the package's class its channel.
void adopt(py::handle object, Sender sender);
void adopt(py::handle object, Receiver receiver);

/// Each takes the channel out of the object, which then acts as a closed one.
Sender surrender_sender(py::handle object);
Receiver surrender_receiver(py::handle object);

/// The program is ending with an exception, so what closes from now on hangs up.
inline bool program_failed = false;

}  // namespace tailrace::python
