find_package(CLI11 REQUIRED)

add_executable(tailrace_cli main.cpp)
set_target_properties(tailrace_cli PROPERTIES OUTPUT_NAME tailrace)
target_compile_definitions(tailrace_cli PRIVATE TAILRACE_VERSION="${PROJECT_VERSION}")
target_link_libraries(tailrace_cli PRIVATE tailrace_program CLI11::CLI11)
