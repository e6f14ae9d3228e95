# Builds with tests parse the standard library and the test frameworks once, not once for each file.
# The release build does without, and so does the lint but for the tests, so a missing #include is
# still found.

set(tailrace_standard_headers
  <algorithm> <array> <atomic> <chrono> <condition_variable> <deque> <functional> <map> <memory>
  <mutex> <optional> <set> <span> <string> <thread> <unordered_map> <variant> <vector>)

# Optimising the tests' own code takes longer than it saves.
set(tailrace_test_options -O0)
if(TAILRACE_BRIEF)
  list(APPEND tailrace_test_options -fno-sanitize=undefined)
endif()

# Makes a target that precompiles the standard headers and those given.
function(tailrace_precompile name)
  set(source "${PROJECT_BINARY_DIR}/${name}.cpp")
  file(CONFIGURE OUTPUT "${source}" CONTENT "")
  add_library(${name} OBJECT "${source}")
  set_target_properties(${name} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
  target_precompile_headers(${name} PRIVATE ${tailrace_standard_headers} ${ARGN})
endfunction()

function(tailrace_use_precompiled directory)
  get_directory_property(targets DIRECTORY "${directory}" BUILDSYSTEM_TARGETS)
  list(FILTER targets EXCLUDE REGEX "^precompiled_")
  foreach(target IN LISTS targets)
    get_target_property(type ${target} TYPE)
    get_target_property(options ${target} COMPILE_OPTIONS)
    get_target_property(usual_options precompiled_standard COMPILE_OPTIONS)
    get_target_property(libraries ${target} LINK_LIBRARIES)
    # A precompiled header serves only what is compiled as it was.
    if(NOT type MATCHES "^(EXECUTABLE|STATIC_LIBRARY)$" OR NOT options STREQUAL usual_options)
      continue()
    elseif(libraries MATCHES "GTest::")
      target_precompile_headers(${target} REUSE_FROM precompiled_testing)
      target_compile_options(${target} PRIVATE ${tailrace_test_options})
    elseif(NOT TAILRACE_LINT)
      target_precompile_headers(${target} REUSE_FROM precompiled_standard)
    endif()
  endforeach()

  get_directory_property(children DIRECTORY "${directory}" SUBDIRECTORIES)
  foreach(child IN LISTS children)
    tailrace_use_precompiled("${child}")
  endforeach()
endfunction()

if(TAILRACE_TESTS AND NOT CMAKE_DISABLE_PRECOMPILE_HEADERS)
  find_package(GTest REQUIRED)
  tailrace_precompile(precompiled_standard)
  tailrace_precompile(precompiled_testing
    <filesystem> <fstream> <gmock/gmock.h> <rapidcheck.h>)
  target_link_libraries(precompiled_testing PRIVATE GTest::gmock)
  target_compile_options(precompiled_testing PRIVATE ${tailrace_test_options})
  cmake_language(DEFER CALL tailrace_use_precompiled "${PROJECT_SOURCE_DIR}")
endif()
