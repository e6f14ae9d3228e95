#pragma once

#include <array>
#include <string_view>

namespace tailrace::runner {

/// A file of a new project. Its text has @NAME@ for the project's name, and @VERSION@ for ours.
struct ProjectFile {
  std::string_view name;
  std::string_view text;
};

inline constexpr auto project_files = std::to_array<ProjectFile>({
    {"CMakeLists.txt", R"(cmake_minimum_required(VERSION 3.25)
set(CMAKE_BUILD_TYPE Release CACHE STRING "Debug, Release or RelWithDebInfo")
project(@NAME@ LANGUAGES CXX)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")

set(TAILRACE_GIT_URL "" CACHE STRING "Where to fetch Tailrace from, in place of an installed one")
set(TAILRACE_GIT_TAG HEAD CACHE STRING "The commit, tag or branch to fetch")
if(TAILRACE_GIT_URL)
  include(FetchContent)
  FetchContent_Declare(Tailrace GIT_REPOSITORY "${TAILRACE_GIT_URL}" GIT_TAG "${TAILRACE_GIT_TAG}")
  FetchContent_MakeAvailable(Tailrace)
else()
  find_package(Tailrace @VERSION@ CONFIG)
  if(NOT Tailrace_FOUND)
    message(FATAL_ERROR "Say where Tailrace is installed, with -DCMAKE_PREFIX_PATH=PREFIX, or "
                        "where to fetch it from, with -DTAILRACE_GIT_URL=URL.")
  endif()
endif()

add_executable(device device.cpp)
set_target_properties(device PROPERTIES OUTPUT_NAME @NAME@)
target_link_libraries(device PRIVATE Tailrace::tailrace)
# A Tailrace that was fetched then builds its program too.
add_dependencies(device Tailrace::program)
)"},

    {"device.cpp", R"(// Keeps the time frames whose mean byte is above a cut.

#include <cstddef>
#include <tailrace/device.hpp>
#include <utility>

struct Trigger : tailrace::Device {
  Trigger() { build_frames(); }  // So that each message is a whole frame.

  void on_message(tailrace::Message frame) override {
    double sum = 0;
    for (const tailrace::Part& part : frame) {
      for (const std::byte sample : part.payload.view()) sum += std::to_integer<int>(sample);
    }
    if (sum > cut * static_cast<double>(frame.payload_bytes())) send(std::move(frame));
  }

  double cut = option("cut", 0.0);  // From the topology.
};

int main(int argc, char** argv) { return tailrace::run<Trigger>(argc, argv); }
)"},

    {"topology.toml", R"([device.readout]
type = "generator"
sources = 4
frames = 100
size = "4KiB"

[device.trigger]
command = ["build/bin/@NAME@"]
replicas = 2
cut = 127.5

[device.store]
type = "file-sink"
path = "kept.tlr"
overwrite = true

[[channel]]
from = "readout"
to = "trigger"
pattern = "by-frame"

[[channel]]
from = "trigger"
to = "store"
)"},

    {"README.md", R"(# @NAME@

A Tailrace device, in `device.cpp`, and a topology that runs it on generated data.

```sh
cmake -B build && cmake --build build --parallel 4
tailrace run topology.toml
tailrace inspect kept.tlr
```

CMake finds the Tailrace whose program is in `PATH`, or the one under `-DCMAKE_PREFIX_PATH=PREFIX`.
With `-DTAILRACE_GIT_URL=URL` it fetches and builds one, whose program is `build/bin/tailrace`.
)"},

    {".gitignore", "/build/\n*.tlr\n"},
});

}  // namespace tailrace::runner
