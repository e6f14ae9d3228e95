add_test(NAME Examples.DoWhatTheySay
  COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/run.sh" "${CMAKE_RUNTIME_OUTPUT_DIRECTORY}"
          "${PROJECT_SOURCE_DIR}/examples")

# Each example of examples/data prints what its file here says, on either kind of memory.
file(GLOB outputs CONFIGURE_DEPENDS *.txt)
list(FILTER outputs EXCLUDE REGEX "/CMakeLists\\.txt$")
foreach(output IN LISTS outputs)
  get_filename_component(name ${output} NAME_WE)
  foreach(memory heap shared)
    add_test(NAME Examples.${name}.${memory}
      COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/prints.sh" ${output}
              $<TARGET_FILE:example_${name}> ${memory})
  endforeach()
endforeach()

add_test(NAME Examples.FarmSurvivesAKilledWorker
  COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/prints.sh" "${CMAKE_CURRENT_SOURCE_DIR}/farm.out"
          $<TARGET_FILE:example_farm>)

add_test(NAME Examples.RangeDopplerMatchesNumPy
  COMMAND /usr/bin/python3 -B "${CMAKE_CURRENT_SOURCE_DIR}/range_doppler.py"
          $<TARGET_FILE:range-doppler> "${PROJECT_SOURCE_DIR}/../shared/data/radar")
set_tests_properties(Examples.RangeDopplerMatchesNumPy PROPERTIES SKIP_RETURN_CODE 77)
