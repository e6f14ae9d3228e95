set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
if(NOT CMAKE_RUNTIME_OUTPUT_DIRECTORY)
  set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
endif()

# The library's objects serve a static library, a shared one and a Python module. Every target has
# the same flags, so that all can use one precompiled header. What a public header declares between
# `#pragma GCC visibility push(default)` and `pop` is exported, and nothing else.
add_compile_options(
  -fPIC -fno-semantic-interposition -fvisibility=hidden -fvisibility-inlines-hidden)
if(TAILRACE_KILL_POINTS)
  add_compile_definitions(TAILRACE_KILL_POINTS)
endif()

# Sets `result` to every source file under the given folders.
function(tailrace_sources result)
  list(TRANSFORM ARGN APPEND "/*.cpp" OUTPUT_VARIABLE patterns)
  file(GLOB_RECURSE found CONFIGURE_DEPENDS ${patterns})
  set(${result} ${found} PARENT_SCOPE)
endfunction()

# The rest is for work on Tailrace itself. A project that includes it makes its own choices.
if(NOT PROJECT_IS_TOP_LEVEL)
  return()
endif()

set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set_property(CACHE CMAKE_BUILD_TYPE PROPERTY VALUE Release)
endif()

add_compile_options(-Wall -Wextra -Wpedantic -Wshadow -Wconversion -Wno-sign-conversion)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # GCC 12 reports impossible overlaps inside std::string's operator+ (GCC bug 105329).
  add_compile_options(-Wno-restrict)
else()
  # Clang blames callers of std::stable_sort for what libstdc++ 12 uses inside it.
  add_compile_options(-Wno-deprecated-declarations)
endif()
if(TAILRACE_WERROR)
  add_compile_options(-Werror)
endif()

if(TAILRACE_TESTS AND "$ENV{TAILRACE_BRIEF}")
  # Line numbers cost a tenth of a build, and a trace has its functions' names without them.
  add_compile_options(-g0)
endif()

find_program(TAILRACE_CCACHE ccache)
if(TAILRACE_CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  # Without this sloppiness, ccache passes over whatever uses a precompiled header. Going by the
  # compiler's list of headers saves it a run of the preprocessor at each miss.
  set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_SLOPPINESS=pch_defines,time_macros CCACHE_DEPEND=1)
  if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
    # With a base directory, another checkout of the same sources hits the same cache.
    list(APPEND CMAKE_CXX_COMPILER_LAUNCHER
      "CCACHE_BASEDIR=${PROJECT_SOURCE_DIR}" CCACHE_NOHASHDIR=1)
  else()
    # Clang's precompiled headers name the checkout that made them, and by default its files' times.
    add_compile_options("SHELL:-Xclang -fno-pch-timestamp")
  endif()
  list(APPEND CMAKE_CXX_COMPILER_LAUNCHER "${TAILRACE_CCACHE}")
endif()

# Linking the test programs is most of a rebuild after a small change.
find_program(TAILRACE_MOLD mold)
if(TAILRACE_MOLD AND TAILRACE_TESTS)
  add_link_options(-fuse-ld=mold)
endif()
