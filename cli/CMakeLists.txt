find_package(CLI11 REQUIRED)

tailrace_sources(sources "${CMAKE_CURRENT_SOURCE_DIR}")
add_executable(tailrace_cli ${sources})
add_executable(Tailrace::program ALIAS tailrace_cli)
set_target_properties(tailrace_cli PROPERTIES OUTPUT_NAME tailrace EXPORT_NAME program)
target_compile_definitions(tailrace_cli PRIVATE TAILRACE_VERSION="${PROJECT_VERSION}")
target_link_libraries(tailrace_cli PRIVATE tailrace_run CLI11::CLI11)
