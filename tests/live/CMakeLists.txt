set(programs tailrace=$<TARGET_FILE:tailrace_cli> "data=${PROJECT_SOURCE_DIR}/../shared/data")
tailrace_scenarios(Udp udp.py ${programs} radar=$<TARGET_FILE:example_live_radar>
  reference=$<TARGET_FILE:range-doppler> examples=${PROJECT_SOURCE_DIR}/examples)
tailrace_scenarios(Ordering ordering.py ${programs})
tailrace_scenarios(Captures captures.py ${programs})
tailrace_scenarios(FreeRunning free_running.py ${programs})
tailrace_scenarios(Streams streams.py ${programs})
tailrace_scenarios(Realtime realtime.py ${programs})
# It takes a core away from everything else on the machine.
set_tests_properties(Realtime.a_busy_real_time_device_leaves_its_engine_the_core
  PROPERTIES RUN_SERIAL ON)
