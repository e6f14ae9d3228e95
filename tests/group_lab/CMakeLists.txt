pkg_check_modules(openmpi REQUIRED IMPORTED_TARGET ompi-c)
add_executable(group_oracle oracle.cpp)
set_target_properties(group_oracle PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")
target_compile_definitions(group_oracle PRIVATE OMPI_SKIP_MPICXX)
target_link_libraries(group_oracle PRIVATE tailrace PkgConfig::openmpi)

add_executable(group_survivor survivor.cpp)
set_target_properties(group_survivor PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")
target_link_libraries(group_survivor PRIVATE tailrace)

set(programs tailrace=$<TARGET_FILE:tailrace_cli> oracle=$<TARGET_FILE:group_oracle>
  survivor=$<TARGET_FILE:group_survivor> heat=$<TARGET_FILE:example_heat>)
tailrace_scenarios(Group under_mpirun.py ${programs})
tailrace_scenarios(Launch under_launch.py ${programs})
