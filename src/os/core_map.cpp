// hwloc is loaded only when asked for, and into a link namespace of its own. Only environment
// variables turn its plugins and its warnings off, and a library must not change the process's. In
// that namespace it has its own C library, whose environment is ours to set, and it shares no state
// with an hwloc that the application or its MPI uses.

#include <dlfcn.h>
#include <hwloc.h>

#include <algorithm>
#include <array>
#include <memory>
#include <type_traits>
#include <utility>

#include "os/cores.hpp"

namespace tailrace::os {
namespace {

static_assert(HWLOC_API_VERSION >> 16U == 2, "the file name below is that of hwloc 2");
constexpr const char* hwloc_file = "libhwloc.so.15";

CorePlace place_of(hwloc_obj_t thread) {
  CorePlace place{.physical = thread->gp_index, .within = {}};
  for (hwloc_obj_t above = thread->parent; above != nullptr; above = above->parent) {
    if (above->type == HWLOC_OBJ_CORE) place.physical = above->gp_index;
    place.within.push_back(above->gp_index);
  }
  std::reverse(place.within.begin(), place.within.end());
  return place;
}

}  // namespace

CoreMap load_core_map(const std::string& synthetic) {
  std::string no_plugins = "HWLOC_PLUGINS_PATH=/dev/null";
  std::string no_warnings = "HWLOC_HIDE_ERRORS=2";
  std::string machine = "HWLOC_SYNTHETIC=" + synthetic;
  std::array<char*, 4> variables{no_plugins.data(), no_warnings.data(),
                                 synthetic.empty() ? nullptr : machine.data(), nullptr};

  const std::unique_ptr<void, int (*)(void*)> library(::dlmopen(LM_ID_NEWLM, hwloc_file, RTLD_NOW),
                                                      ::dlclose);
  if (!library) return {};
  bool whole = true;
  const auto find = [&]<class Symbol>(const char* name, std::type_identity<Symbol>) {
    void* const found = ::dlsym(library.get(), name);
    whole = whole && found != nullptr;
    return reinterpret_cast<Symbol*>(found);
  };
#define TAILRACE_HWLOC(name) find(#name, std::type_identity<decltype(name)>())
  const auto init = TAILRACE_HWLOC(hwloc_topology_init);
  const auto set_flags = TAILRACE_HWLOC(hwloc_topology_set_flags);
  const auto set_io_filter = TAILRACE_HWLOC(hwloc_topology_set_io_types_filter);
  const auto load = TAILRACE_HWLOC(hwloc_topology_load);
  const auto depth_of = TAILRACE_HWLOC(hwloc_get_type_depth);
  const auto object_at = TAILRACE_HWLOC(hwloc_get_obj_by_depth);
  const auto destroy = TAILRACE_HWLOC(hwloc_topology_destroy);
#undef TAILRACE_HWLOC
  char*** const its_environment = find("environ", std::type_identity<char**>());
  if (!whole) return {};

  char** const original = std::exchange(*its_environment, variables.data());
  CoreMap map;
  if (hwloc_topology_t topology = nullptr; init(&topology) == 0) {
    // Otherwise it would visit every core, whatever the affinity mask.
    set_flags(topology, HWLOC_TOPOLOGY_FLAG_DONT_CHANGE_BINDING);
    set_io_filter(topology, HWLOC_TYPE_FILTER_KEEP_NONE);
    if (load(topology) == 0) {
      for (hwloc_obj_t thread = object_at(topology, depth_of(topology, HWLOC_OBJ_PU), 0);
           thread != nullptr; thread = thread->next_cousin) {
        map[thread->os_index] = place_of(thread);
      }
    }
    destroy(topology);
  }
  *its_environment = original;
  return map;
}

}  // namespace tailrace::os
