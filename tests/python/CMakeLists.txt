if(NOT TARGET tailrace_python)
  return()
endif()

add_executable(python_peer peer.cpp)
set_target_properties(python_peer PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")
target_link_libraries(python_peer PRIVATE tailrace)

# Each file is one test, since importing NumPy takes longer than most cases.
file(GLOB files CONFIGURE_DEPENDS *_test.py)
foreach(file IN LISTS files)
  string(REGEX REPLACE ".*/(.*)_test\\.py" "\\1" name "${file}")
  add_test(NAME Python.${name} COMMAND /usr/bin/python3 "${file}")
  set_tests_properties(Python.${name} PROPERTIES ENVIRONMENT
    "TAILRACE_BUILD=${PROJECT_BINARY_DIR};PYTHONPATH=${PROJECT_BINARY_DIR}/python;OPENBLAS_NUM_THREADS=1")
endforeach()
