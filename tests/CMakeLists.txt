find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)
include(GoogleTest)

# A brief build leaves out what adds little under a sanitizer for the time that it takes. Whatever
# is not named here runs in every build.
if(TAILRACE_BRIEF)
  set_property(DIRECTORY ../examples PROPERTY EXCLUDE_FROM_ALL ON)
  # Whole topologies are left to the plain build, as are long runs whose paths shorter tests take too.
  set(left_out_folders run)
  set_target_properties(tailrace_cli PROPERTIES EXCLUDE_FROM_ALL ON)
  set(left_out_tests
    Both/Pools.NeverFragment* Every/Waiting.*/ucx Every/Building.*/ucx Every/Patterns.*/ucx
    RemoteCalls.WaitForStart* Nesting.GoesAsDeep*
    ZeroMQ.a_peer_that_is_refused_while_the_channel_is_opening_is_named)
  if(CMAKE_CXX_FLAGS MATCHES "-fsanitize=thread")
    # Formats, parsers and codecs, which one thread runs.
    list(APPEND left_out_folders formats stock typed message)
    # UCX is not built for it, and passes data between its threads by means that it cannot see.
    list(APPEND left_out_tests */ucx)
    # What these look for is memory that is reused too soon.
    list(APPEND left_out_tests *KilledInAChain*)
  else()
    # These look for races.
    list(APPEND left_out_tests Every/Waiting.*/tcp)
  endif()
endif()
list(JOIN left_out_tests ":" left_out_tests)

# Makes one test program from all the sources in a folder of tests/.
function(tailrace_test folder)
  tailrace_sources(sources ${folder})
  add_executable(test_${folder} ${sources})
  set_target_properties(test_${folder} PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")
  target_include_directories(test_${folder} PRIVATE . ../src)
  target_compile_definitions(test_${folder} PRIVATE
    SHARED_DATA="${PROJECT_SOURCE_DIR}/../shared/data")
  target_link_libraries(test_${folder} PRIVATE tailrace fmt::fmt nlohmann_json::nlohmann_json
    GTest::gmock_main rapidcheck)
  if(folder MATCHES "^(formats|stock|run)$")
    target_link_libraries(test_${folder} PRIVATE tailrace_${folder})
  endif()
  gtest_discover_tests(test_${folder} DISCOVERY_MODE PRE_TEST TEST_FILTER "*-${left_out_tests}"
    PROPERTIES ENVIRONMENT "RC_PARAMS=seed=1")
endfunction()

foreach(folder memory message progress link cluster channel device formats stock run crash typed
               regions routing persistent network async group request call reorg workers)
  tailrace_sources(sources ${folder})
  if(sources AND NOT folder IN_LIST left_out_folders)
    tailrace_test(${folder})
  endif()
endforeach()
target_sources(test_persistent PRIVATE crash/actor.cpp)

if(TARGET test_typed)
  target_link_libraries(test_typed PRIVATE tailrace_schema_flatbuffers)
endif()

if(TARGET test_run)
  # The tests of run/ drive the real program, with users' devices as well as the stock ones.
  add_executable(user_device devices/user_device.cpp)
  set_target_properties(user_device PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")
  target_link_libraries(user_device PRIVATE tailrace)
  # run/typed_test.cpp looks for this one beside its own program.
  add_executable(typed_device devices/typed_device.cpp)
  set_target_properties(typed_device PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")
  target_link_libraries(typed_device PRIVATE tailrace)
  add_dependencies(test_run tailrace_cli user_device typed_device)
  set_property(SOURCE run/harness.cpp PROPERTY COMPILE_DEFINITIONS
    TAILRACE_PROGRAM="$<TARGET_FILE:tailrace_cli>" USER_DEVICE="$<TARGET_FILE:user_device>")
  add_subdirectory(chaos)
endif()
add_subdirectory(hosts)
add_subdirectory(cluster_lab)
# Neither PMIx nor Open MPI is built for a sanitizer.
if(NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize")
  tailrace_scenarios(ReorgHosts reorg/hosts.py rank=$<TARGET_FILE:test_reorg>)
  add_subdirectory(group_lab)
  add_subdirectory(python)
endif()
# libzmq hands memory between its threads by means that ThreadSanitizer cannot see.
if(NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize=thread")
  add_subdirectory(zmq)
endif()
add_subdirectory(model)
if(TAILRACE_INSTALL)
  add_subdirectory(package)
endif()
if(NOT TAILRACE_BRIEF)
  add_subdirectory(examples)
  add_subdirectory(live)
  add_subdirectory(manual)
  add_subdirectory(watch)
endif()
