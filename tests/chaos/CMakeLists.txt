# -B keeps byte code out of the source tree.
function(chaos_test name script)
  add_test(NAME Chaos.${name} COMMAND /usr/bin/python3 -B "${CMAKE_CURRENT_SOURCE_DIR}/${script}"
    --tailrace $<TARGET_FILE:tailrace_cli> ${ARGN})
endfunction()

chaos_test(RandomKillsAndPausesLoseAndLeakNothing chaos.py --faults 24)

if(TAILRACE_KILL_POINTS)
  foreach(stage generator builder relay sink)
    chaos_test(DeathAtEveryStepLosesNothing/${stage} kill_points.py ${stage})
  endforeach()
endif()
