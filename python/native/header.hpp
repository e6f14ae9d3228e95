#pragma once

// A header's fields, by their names in Python.

#include <span>
#include <tailrace/header.hpp>

#include "calls.hpp"

namespace tailrace::python {

struct HeaderField {
  const char* name;
  PyObject* (*get)(const Header& header);
  /// Null if it cannot be set.
  void (*store)(Header& header, PyObject* value, const char* name);

  /// It runs no Python code, so the header stays where it is.
  void set(Header& header, PyObject* value) const { store(header, value, name); }
};

std::span<const HeaderField> header_fields();

/// Makes a value into the int or bytes that a field's `set` takes, which may run Python code.
py::object field_value(PyObject* value);

/// Raises TypeError unless the keyword names a field that can be set.
const HeaderField& header_field(PyObject* keyword);

Header header_from(const py::dict& keywords);

}  // namespace tailrace::python
