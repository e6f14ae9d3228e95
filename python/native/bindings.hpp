#pragma once

// The parts of the module tailrace._native, which python/tailrace/_native.pyi describes. Only the
// package calls it. What a small message passes through is written against Python's own C API,
// since one call through pybind11 takes longer than the message's whole trip.

#include "calls.hpp"

namespace tailrace::python {

void bind_views(py::module_& module);
void bind_messages(py::module_& module);
void bind_pending(py::module_& module);
void bind_ends(py::module_& module);
void bind_nodes(py::module_& module);
void bind_frame_builders(py::module_& module);
void bind_requests(py::module_& module);
void bind_groups(py::module_& module);
void bind_reorgs(py::module_& module);
void bind_devices(py::module_& module);
void bind_recordings(py::module_& module);

void keep_arrays_across_forks();

}  // namespace tailrace::python
