#include "bindings.hpp"

// NOLINTNEXTLINE: the macro is pybind11's
PYBIND11_MODULE(_native, module) {
  using namespace tailrace::python;
  py::register_local_exception_translator([](std::exception_ptr thrown) {
    try {
      std::rethrow_exception(std::move(thrown));
    } catch (const tailrace::Error&) {
      translate_exception();
    }
  });
  module.attr("version") = TAILRACE_VERSION;
  bind_views(module);
  bind_messages(module);
  bind_pending(module);
  bind_ends(module);
  bind_nodes(module);
  bind_frame_builders(module);
  bind_requests(module);
  bind_groups(module);
  bind_reorgs(module);
  bind_devices(module);
  bind_recordings(module);
  keep_arrays_across_forks();
}
