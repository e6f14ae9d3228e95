cmake_minimum_required(VERSION 3.25)
project(Tailrace VERSION 0.1.0 LANGUAGES CXX
  DESCRIPTION "Moves instrument data between threads, processes and hosts")

option(TAILRACE_EXAMPLES "Build the examples" ${PROJECT_IS_TOP_LEVEL})
option(TAILRACE_INSTALL "Build and install the shared library and the manual" ${PROJECT_IS_TOP_LEVEL})
option(TAILRACE_TESTS "Build the tests" OFF)
option(TAILRACE_BENCH "Build the benchmarks, which need the peers' libraries" OFF)
option(TAILRACE_FUZZ "Build the libFuzzer targets, which need Clang" OFF)
option(TAILRACE_LINT "Build the plugin for clang-tidy, which needs Clang's headers" OFF)
option(TAILRACE_KILL_POINTS "Compile in the hooks at which tests kill a process" OFF)
option(TAILRACE_UNITY "Compile each folder as one translation unit" ON)
option(TAILRACE_BRIEF "Leave out the tests to which a sanitizer adds least" OFF)
option(TAILRACE_WERROR "Treat warnings as errors" OFF)

include(cmake/Settings.cmake)
include(cmake/Dependencies.cmake)
include(cmake/Layers.cmake)
include(cmake/Unity.cmake)
include(cmake/Precompiled.cmake)

# Each folder may include only those before it.
tailrace_check_layers(
  os memory message progress link cluster channel data request group call reorg workers device
  formats stock run)

tailrace_sources(library_sources
  src/os src/memory src/message src/progress src/link src/cluster src/channel src/data
  src/request src/group src/call src/reorg src/workers src/device)
add_library(tailrace STATIC ${library_sources})
add_library(Tailrace::tailrace ALIAS tailrace)
target_include_directories(tailrace PUBLIC include PRIVATE src)
target_compile_features(tailrace PUBLIC cxx_std_20)
target_link_libraries(tailrace
  PUBLIC Threads::Threads
  PRIVATE fmt::fmt nlohmann_json::nlohmann_json PkgConfig::zstd PkgConfig::lz4 OpenSSL::SSL
          tailrace_highway)
target_include_directories(tailrace SYSTEM PRIVATE
  ${hwloc_INCLUDE_DIRS} "${ucx_include}" ${pmix_INCLUDE_DIRS} "${norm_include}" "${zmq_include}")
target_link_libraries(tailrace PRIVATE ${CMAKE_DL_LIBS})
add_dependencies(tailrace tailrace_layers)

# What the program has beyond the library. Tests link these too, and Python the first.
foreach(folder formats stock run)
  tailrace_sources(sources src/${folder})
  add_library(tailrace_${folder} STATIC EXCLUDE_FROM_ALL ${sources})
endforeach()
target_include_directories(tailrace_formats PUBLIC src)
target_link_libraries(tailrace_formats
  PUBLIC tailrace fmt::fmt nlohmann_json::nlohmann_json PRIVATE PkgConfig::xxhash)
target_include_directories(tailrace_stock SYSTEM PRIVATE "${pcap_include}")
target_link_libraries(tailrace_stock PUBLIC tailrace_formats)
target_link_libraries(tailrace_run PUBLIC tailrace_stock PRIVATE PkgConfig::toml)

add_subdirectory(cli)
add_subdirectory(web)
if(NOT PROJECT_IS_TOP_LEVEL AND NOT TAILRACE_INSTALL)
  # Another project builds the program only if it asks for it.
  set_target_properties(tailrace_cli PROPERTIES EXCLUDE_FROM_ALL ON)
endif()
if(TAILRACE_INSTALL)
  include(cmake/Install.cmake)
endif()
add_subdirectory(python)
if(TAILRACE_EXAMPLES OR TAILRACE_TESTS)
  add_subdirectory(examples)
endif()
if(TAILRACE_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
if(TAILRACE_FUZZ)
  add_subdirectory(tests/fuzz)
endif()
if(TAILRACE_BENCH)
  add_subdirectory(bench)
endif()
if(TAILRACE_LINT)
  add_subdirectory(scripts)
endif()
