#pragma once

// What every call from Python needs: errors, the GIL, and waiting.
//
// The GIL guards all state of this module. The library never calls Python from a thread of its own,
// so no lock of the library's is ever held by a thread that wants the GIL.

#include <pybind11/pybind11.h>

#include <algorithm>
#include <chrono>
#include <memory>
#include <span>
#include <string_view>
#include <tailrace/deadline.hpp>
#include <tailrace/error.hpp>
#include <vector>

namespace tailrace::python {

namespace py = pybind11;

/// Raises the exception of that name in tailrace._errors.
[[noreturn]] void raise(const char* kind, std::string_view text);
[[noreturn]] void raise(const Result<>& failure);
inline void check(const Result<>& result) {
  if (!result) raise(result);
}

/// In a handler: makes the exception being handled Python's.
void translate_exception() noexcept;

/// For a function that Python calls without pybind11.
template <class Value, class Body>
Value guarded(Value failure, Body body) noexcept {
  try {
    return body();
  } catch (...) {
    translate_exception();
    return failure;
  }
}
template <class Body>
PyObject* guarded(Body body) noexcept {
  return guarded<PyObject*>(nullptr, body);
}

/// Takes over a new reference. Null means that an exception is set.
inline py::object steal(PyObject* object) {
  if (object == nullptr) throw py::error_already_set();
  return py::reinterpret_steal<py::object>(object);
}

/// Calls a method of `arguments[0]` that is written in Python.
py::object call_method(const char* name, std::initializer_list<py::handle> arguments);

/// Adds a type, which Python may derive from, to the module.
PyTypeObject* add_type(py::module_& module, const char* full_name, std::size_t size,
                       std::vector<PyType_Slot> slots, PyTypeObject* base = nullptr);
template <class Function>
PyType_Slot slot(int number, Function* function) {
  return {number, reinterpret_cast<void*>(function)};
}
template <class Function>
PyCFunction method(Function* function) {
  return reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(function));
}
/// The end of a tp_dealloc.
void free_object(PyObject* object) noexcept;

/// Lets go of the GIL for as long as it lives.
class Unlocked {
 public:
  Unlocked() noexcept : state_(PyEval_SaveThread()) {}
  Unlocked(const Unlocked&) = delete;
  Unlocked& operator=(const Unlocked&) = delete;
  ~Unlocked();

 private:
  PyThreadState* state_;
};

template <class Call>
auto unlocked(const Call& call) {
  const Unlocked others_may_run;
  return call();
}

/// For a handle whose destructor may wait.
struct DeleteUnlocked {
  template <class T>
  void operator()(T* handle) const noexcept {
    if (PyGILState_Check() == 0) return delete handle;
    unlocked([&] { delete handle; });
  }
};

/// From None, or a number of seconds. Null is None.
Deadline deadline_of(py::handle timeout);
/// `name` is the argument's.
std::chrono::nanoseconds duration_of(double seconds, const char* name);

/// How long a wait goes on before Python's signal handlers get their turn.
inline constexpr std::chrono::milliseconds signal_period{100};

inline void check_signals() {
  if (PyErr_CheckSignals() != 0) throw py::error_already_set();
}

/// Waits by `call(deadline)`, which must have no effect when it times out. A result is never given
/// up for a signal.
template <class Call>
auto wait(Deadline deadline, Call call) {
  for (;; check_signals()) {
    const Deadline soon = std::min(deadline.time(), Clock::now() + signal_period);
    auto result = unlocked([&] { return call(soon); });
    if (result.status() != Status::timeout || soon.time() == deadline.time()) return result;
  }
}

/// As wait(), for a handle that another thread may close: `handle.use()` gives a reference to it,
/// or raises. A failure is raised too.
template <class Handle, class Call>
auto wait_in(const Handle& handle, py::handle timeout, Call call) {
  for (const Deadline deadline = deadline_of(timeout);; check_signals()) {
    const auto used = handle.use();
    const Deadline soon = std::min(deadline.time(), Clock::now() + signal_period);
    auto result = unlocked([&] { return call(*used, soon); });
    if (result.status() == Status::timeout && soon.time() != deadline.time()) continue;
    check(result);
    return result;
  }
}

/// Other threads are let run while this many bytes are copied.
inline constexpr std::size_t long_copy = std::size_t{256} << 10U;

/// The contiguous bytes of a Python object, which cannot move while this lives.
class Bytes {
 public:
  explicit Bytes(py::handle object, int flags = PyBUF_SIMPLE) {
    if (PyObject_GetBuffer(object.ptr(), &view_, flags) != 0) throw py::error_already_set();
  }
  Bytes(const Bytes&) = delete;
  Bytes& operator=(const Bytes&) = delete;
  ~Bytes() { PyBuffer_Release(&view_); }

  std::span<std::byte> span() const noexcept {
    return {static_cast<std::byte*>(view_.buf), static_cast<std::size_t>(view_.len)};
  }
  /// A long copy lets other threads run.
  void copy_to(std::byte* to) const;

 private:
  Py_buffer view_;
};

template <class T>
T setting(const py::dict& settings, const char* key) {
  try {
    return settings[key].cast<T>();
  } catch (const py::cast_error&) {
    throw py::value_error(std::string(key) + " cannot be " + std::string(py::repr(settings[key])));
  }
}

py::list numbers(const std::vector<std::uint64_t>& values);

template <class T>
std::vector<T> vector_of(const py::iterable& items) {
  std::vector<T> values;
  for (const py::handle item : items) {
    py::detail::make_caster<T> caster;
    if (!caster.load(item, false)) {
      throw py::value_error(std::string(py::repr(item)) + " is no whole number, or out of range");
    }
    values.push_back(caster);
  }
  return values;
}

}  // namespace tailrace::python
