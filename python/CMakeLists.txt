# The Python package. The build leaves one that can be imported in its own python/ folder.

option(TAILRACE_PYTHON "Build the Python package, if pybind11 is here" ${PROJECT_IS_TOP_LEVEL})
set(TAILRACE_PYTHON_DIR lib/python3/dist-packages CACHE STRING
  "Where the Python package is installed, under the prefix")

# Python is not built for a sanitizer.
if(NOT TAILRACE_PYTHON OR CMAKE_CXX_FLAGS MATCHES "-fsanitize")
  return()
endif()

if(TAILRACE_TESTS OR TAILRACE_BENCH OR TAILRACE_PYTHON STREQUAL "REQUIRED")
  set(required REQUIRED)
else()
  set(required "")
endif()
# The system's is the one that has the system's NumPy, though another may be first on the path.
if(NOT Python3_EXECUTABLE AND EXISTS /usr/bin/python3)
  set(Python3_EXECUTABLE /usr/bin/python3)
endif()
find_package(Python3 3.11 ${required} COMPONENTS Interpreter Development.Module)
find_path(pybind11_include pybind11/pybind11.h ${required})
if(NOT Python3_FOUND OR NOT pybind11_include)
  message(STATUS "Leaving out the Python package, which needs python3-dev and pybind11-dev")
  return()
endif()

set(package "${CMAKE_CURRENT_BINARY_DIR}/tailrace")
tailrace_sources(native_sources native)
Python3_add_library(tailrace_python MODULE WITH_SOABI ${native_sources})
set_target_properties(tailrace_python PROPERTIES
  OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY "${package}")
target_include_directories(tailrace_python SYSTEM PRIVATE "${pybind11_include}")
target_compile_definitions(tailrace_python PRIVATE TAILRACE_VERSION="${PROJECT_VERSION}")
# It has its own copy of the library, whose internals it uses, and shares none of it.
target_link_libraries(tailrace_python PRIVATE tailrace_formats)
target_link_options(tailrace_python PRIVATE -Wl,--exclude-libs,ALL)
if(TAILRACE_TESTS)
  target_compile_options(tailrace_python PRIVATE -O0 -g0)
endif()

file(GLOB modules CONFIGURE_DEPENDS tailrace/*.py tailrace/*.pyi tailrace/py.typed)
file(MAKE_DIRECTORY "${package}")
foreach(module IN LISTS modules)
  cmake_path(GET module FILENAME name)
  file(CREATE_LINK "${module}" "${package}/${name}" SYMBOLIC)
endforeach()

# It suits one version of Python, so it is installed only when the component is asked for.
set(place DESTINATION "${TAILRACE_PYTHON_DIR}/tailrace" COMPONENT python EXCLUDE_FROM_ALL)
install(TARGETS tailrace_python ${place})
install(FILES ${modules} ${place})
