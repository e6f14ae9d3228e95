add_executable(cluster_rank rank.cpp)
set_target_properties(cluster_rank PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")
target_include_directories(cluster_rank PRIVATE ../../src)
target_link_libraries(cluster_rank PRIVATE tailrace ${CMAKE_DL_LIBS})
add_executable(cluster_caster caster.cpp)
set_target_properties(cluster_caster PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")
target_include_directories(cluster_caster PRIVATE ../../src)
target_link_libraries(cluster_caster PRIVATE tailrace)
add_custom_target(cluster_lab DEPENDS cluster_rank tailrace_cli)

# Makes the test SUITE.NAME of each function in the file. The other arguments are NAME=PATH, for the
# programs that it uses. `./dev cluster-test` runs the suite Cluster under Slurm.
function(tailrace_scenarios suite file)
  file(STRINGS ${file} scenarios REGEX "^def [a-z]")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
  list(TRANSFORM scenarios REPLACE "^def ([a-z0-9_]+).*" "\\1")
  foreach(scenario IN LISTS scenarios)
    add_test(NAME ${suite}.${scenario}
      COMMAND /usr/bin/python3 -B "${CMAKE_CURRENT_SOURCE_DIR}/${file}" ${scenario} ${ARGN})
    set_tests_properties(${suite}.${scenario} PROPERTIES SKIP_RETURN_CODE 77)
  endforeach()
endfunction()

# Neither PMIx nor Open MPI is built for a sanitizer.
if(NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize")
  tailrace_scenarios(Cluster launchers.py rank=$<TARGET_FILE:cluster_rank>)
else()
  set_target_properties(cluster_rank PROPERTIES EXCLUDE_FROM_ALL ON)
endif()
# Nor is NORM, and ThreadSanitizer cannot see how it hands memory between its threads.
if(NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize=thread")
  tailrace_scenarios(Multicast multicast.py caster=$<TARGET_FILE:cluster_caster>)
else()
  set_target_properties(cluster_caster PROPERTIES EXCLUDE_FROM_ALL ON)
endif()
if(NOT TAILRACE_BRIEF)
  tailrace_scenarios(Cluster scenarios.py tailrace=$<TARGET_FILE:tailrace_cli>
    "data=${PROJECT_SOURCE_DIR}/../shared/data")
  set(programs tailrace=$<TARGET_FILE:tailrace_cli> device=$<TARGET_FILE:user_device>)
  tailrace_scenarios(ByHand by_hand.py ${programs})
  tailrace_scenarios(Control control.py ${programs})
  tailrace_scenarios(NumberedRuns numbered.py ${programs})
  tailrace_scenarios(Recordings recordings.py ${programs})
  tailrace_scenarios(Overload overload.py ${programs})
  tailrace_scenarios(Windows windows.py ${programs} "data=${PROJECT_SOURCE_DIR}/../shared/data")
  add_executable(cluster_farmer farmer.cpp)
  set_target_properties(cluster_farmer PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")
  target_link_libraries(cluster_farmer PRIVATE tailrace)
  tailrace_scenarios(Farms workers.py ${programs} farmer=$<TARGET_FILE:cluster_farmer>)
endif()
