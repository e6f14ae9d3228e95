target_link_libraries(test_typed PRIVATE tailrace_schema_flatbuffers)

# For run/typed_test.cpp, which looks for it beside its own program.
add_executable(typed_device ../devices/typed_device.cpp)
set_target_properties(typed_device PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/tests")
target_link_libraries(typed_device PRIVATE tailrace)
add_dependencies(test_run typed_device)
