find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)
include(GoogleTest)

# Makes one test program from all the sources in a folder of tests/.
function(tailrace_test folder)
  tailrace_sources(sources ${folder})
  add_executable(test_${folder} ${sources})
  set_target_properties(test_${folder} PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")
  target_include_directories(test_${folder} PRIVATE . ../src)
  target_compile_definitions(test_${folder} PRIVATE
    SHARED_DATA="${PROJECT_SOURCE_DIR}/../shared/data")
  target_link_libraries(test_${folder} PRIVATE tailrace fmt::fmt GTest::gmock_main rapidcheck)
  if(folder MATCHES "^(cluster|device|formats|stock|run)$")
    target_link_libraries(test_${folder} PRIVATE tailrace_program)
  endif()
  gtest_discover_tests(test_${folder} DISCOVERY_MODE PRE_TEST
    PROPERTIES ENVIRONMENT "RC_PARAMS=seed=1")
endfunction()

foreach(folder memory message progress link cluster channel device formats stock run crash typed
               regions routing persistent network async)
  tailrace_sources(sources ${folder})
  if(sources)
    tailrace_test(${folder})
  endif()
endforeach()
target_sources(test_persistent PRIVATE crash/actor.cpp)

# The tests of run/ drive the real program, with users' devices as well as the stock ones.
add_executable(user_device devices/user_device.cpp)
set_target_properties(user_device PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")
target_link_libraries(user_device PRIVATE tailrace)
add_dependencies(test_run tailrace_cli user_device)
set_property(SOURCE run/harness.cpp PROPERTY COMPILE_DEFINITIONS
  TAILRACE_PROGRAM="$<TARGET_FILE:tailrace_cli>" USER_DEVICE="$<TARGET_FILE:user_device>")
add_subdirectory(chaos)
add_subdirectory(model)

add_test(NAME Examples.DoWhatTheySay
  COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/examples/run.sh" "${CMAKE_RUNTIME_OUTPUT_DIRECTORY}"
          "${PROJECT_SOURCE_DIR}/examples")

# Each example of examples/data prints what its file here says, on either kind of memory.
file(GLOB outputs CONFIGURE_DEPENDS examples/*.txt)
foreach(output IN LISTS outputs)
  get_filename_component(name ${output} NAME_WE)
  foreach(memory heap shared)
    add_test(NAME Examples.${name}.${memory}
      COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/examples/prints.sh" ${output}
              $<TARGET_FILE:example_${name}> ${memory})
  endforeach()
endforeach()
