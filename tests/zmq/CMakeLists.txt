add_executable(zmq_end end.cpp)
set_target_properties(zmq_end PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")
target_link_libraries(zmq_end PRIVATE tailrace)
target_compile_options(zmq_end PRIVATE -O0)
tailrace_scenarios(ZeroMQ addresses.py end=$<TARGET_FILE:zmq_end>)

if(NOT TAILRACE_BRIEF)
  set(programs tailrace=$<TARGET_FILE:tailrace_cli> device=$<TARGET_FILE:user_device>
    "data=${PROJECT_SOURCE_DIR}/../shared/data")
  tailrace_scenarios(ZeroMQ devices.py ${programs})
  tailrace_scenarios(FairMQ stand_ins.py ${programs})
  tailrace_scenarios(FairMQ imports.py ${programs})
endif()
