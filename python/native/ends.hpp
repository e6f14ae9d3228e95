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

/// The interpreter is exiting. Whatever is still open is left until the exit status is known.
inline bool exiting = false;

}  // namespace tailrace::python
