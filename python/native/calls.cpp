#include "calls.hpp"

#include <cxxabi.h>

#include <cmath>
#include <cstring>
#include <thread>

#include "device/declaration.hpp"

namespace tailrace::python {
namespace {

/// Python ends a daemon thread that wants the GIL while the interpreter exits, by unwinding it.
/// That would run destructors which need the GIL, so the thread stays here until the process ends.
[[noreturn]] void stay_for_good() {
  for (;;) std::this_thread::sleep_for(std::chrono::hours(1));
}

const char* kind_of(Status status) {
  switch (status) {
    case Status::would_block:
    case Status::timeout: return "TimeoutError";
    case Status::end_of_stream: return "EndOfStream";
    case Status::peer_lost: return "PeerLostError";
    case Status::closed: return "ClosedError";
    case Status::too_large: return "TooLargeError";
    // Only a collective that another rank has given up is seen to be cancelled.
    case Status::cancelled:
    case Status::refused: return "RefusedError";
    case Status::exhausted: return "ExhaustedError";
    case Status::ok: break;
  }
  return "Error";
}

/// A peer's words need not be UTF-8.
py::object decoded(std::string_view text) {
  return steal(
      PyUnicode_DecodeUTF8(text.data(), static_cast<Py_ssize_t>(text.size()), "backslashreplace"));
}

py::object make_error(const char* kind, std::string_view text) {
  // Kept, since nothing can be imported while the interpreter exits.
  static PyObject* const errors = py::module_::import("tailrace._errors").release().ptr();
  return py::handle(errors).attr(kind)(decoded(text));
}

[[noreturn]] void throw_error(const py::object& error) {
  PyErr_SetObject(error.get_type().ptr(), error.ptr());
  throw py::error_already_set();
}

void rethrow_as_python() {
  try {
    throw;
  } catch (const detail::OptionError& error) {
    const py::object made = make_error("InputError", error.what());
    made.attr("_key") = decoded(error.key());
    throw_error(made);
  } catch (const InputError& error) {
    raise("InputError", error.what());
  } catch (const Error& error) {
    raise("Error", error.what());
  }
}

}  // namespace

void raise(const char* kind, std::string_view text) { throw_error(make_error(kind, text)); }

void raise(const Result<>& failure) { raise(kind_of(failure.status()), failure.reason()); }

void translate_exception() noexcept {
  try {
    rethrow_as_python();
  } catch (py::error_already_set& error) {
    error.restore();
  } catch (const py::builtin_exception& error) {
    error.set_error();
  } catch (const std::bad_alloc&) {
    PyErr_NoMemory();
  } catch (const std::exception& error) {
    PyErr_SetString(PyExc_RuntimeError, error.what());
  }
}

py::object call_method(const char* name, std::initializer_list<py::handle> arguments) {
  static_assert(sizeof(py::handle) == sizeof(PyObject*));
  const py::object key = steal(PyUnicode_InternFromString(name));
  try {
    return steal(PyObject_VectorcallMethod(key.ptr(),
                                           reinterpret_cast<PyObject* const*>(arguments.begin()),
                                           arguments.size(), nullptr));
  } catch (const abi::__forced_unwind&) {
    stay_for_good();
  }
}

PyTypeObject* add_type(py::module_& module, const char* full_name, std::size_t size,
                       std::vector<PyType_Slot> slots, PyTypeObject* base) {
  slots.push_back({0, nullptr});
  PyType_Spec spec{full_name, static_cast<int>(size), 0, Py_TPFLAGS_BASETYPE, slots.data()};
  py::object type = steal(PyType_FromSpecWithBases(&spec, reinterpret_cast<PyObject*>(base)));
  module.attr(type.attr("__name__")) = type;
  return reinterpret_cast<PyTypeObject*>(type.release().ptr());
}

void free_object(PyObject* object) noexcept {
  PyTypeObject* const type = Py_TYPE(object);
  type->tp_free(object);
  Py_DECREF(type);
}

Unlocked::~Unlocked() {
  try {
    PyEval_RestoreThread(state_);
  } catch (const abi::__forced_unwind&) {
    stay_for_good();
  }
}

std::chrono::nanoseconds duration_of(double seconds, const char* name) {
  if (!(seconds >= 0)) throw py::value_error(std::string(name) + " must be 0 seconds or more");
  constexpr double century = 100 * 365 * 86400.0;
  if (seconds > century) return std::chrono::nanoseconds::max();
  return std::chrono::nanoseconds(std::llround(seconds * 1e9));
}

Deadline deadline_of(py::handle timeout) {
  if (!timeout || timeout.is_none()) return Deadline::never();
  const double seconds = PyFloat_AsDouble(timeout.ptr());
  if (PyErr_Occurred() != nullptr) throw py::error_already_set();
  if (std::isnan(seconds)) throw py::value_error("a timeout cannot be NaN");
  return seconds <= 0 ? Deadline::immediate() : duration_of(seconds, "timeout");
}

py::list numbers(const std::vector<std::uint64_t>& values) {
  py::list list;
  for (const std::uint64_t value : values) list.append(value);
  return list;
}

void Bytes::copy_to(std::byte* to) const {
  const std::span<std::byte> from = span();
  if (from.size() >= long_copy) {
    unlocked([&] { std::memcpy(to, from.data(), from.size()); });
  } else if (!from.empty()) {
    std::memcpy(to, from.data(), from.size());
  }
}

}  // namespace tailrace::python
