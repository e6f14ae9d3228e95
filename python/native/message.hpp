#pragma once

// Messages as Python holds them.

#include <tailrace/message.hpp>
#include <vector>

#include "calls.hpp"
#include "views.hpp"

namespace tailrace::python {

struct HeldMessage {
  Message message;
  /// By part, as far as any has been asked for.
  std::vector<Views> views;
  /// It has been sent or appended, or a thread is sending it now.
  bool gone = false;
};

/// An empty tailrace.Message.
py::object new_message();
py::object wrap(Message message);
/// Of one part, with a default header.
py::object wrap(Buffer payload);

bool is_message(py::handle object) noexcept;
/// Raises unless the object is a message that is still here.
HeldMessage& held(py::handle object);
/// Raises unless the message has exactly one.
Part& only_part(Message& message);

/// A message on its way out of Python, which may be used without the GIL. From the start, nothing
/// in Python can write to it. If it has not been moved from by the end, Python has it back.
class Departure {
 public:
  explicit Departure(py::handle object);
  Departure(const Departure&) = delete;
  Departure& operator=(const Departure&) = delete;
  ~Departure();

  Message message;

 private:
  HeldMessage& from_;
};

}  // namespace tailrace::python
