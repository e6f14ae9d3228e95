# Each block of C++ in the manual becomes PAGE.N.inc, which a source here must include.

file(GLOB pages CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/docs/*.md")
list(APPEND pages "${PROJECT_SOURCE_DIR}/README.md")
tailrace_sources(sources .)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${pages} blocks.py)
execute_process(
  COMMAND /usr/bin/python3 -B "${CMAKE_CURRENT_SOURCE_DIR}/blocks.py" "${PROJECT_BINARY_DIR}/manual"
  COMMAND_ERROR_IS_FATAL ANY)

add_executable(manual_code ${sources})
set_target_properties(manual_code PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")
target_include_directories(manual_code PRIVATE "${PROJECT_BINARY_DIR}/manual")
target_link_libraries(manual_code PRIVATE tailrace tailrace_schema_flatbuffers GTest::gtest)

tailrace_scenarios(Manual manual.py tailrace=$<TARGET_FILE:tailrace_cli>
  code=$<TARGET_FILE:manual_code>)
