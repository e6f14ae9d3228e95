set(arguments "source=${PROJECT_SOURCE_DIR}" "build=${PROJECT_BINARY_DIR}"
  "cmake=${CMAKE_COMMAND}" "compiler=${CMAKE_CXX_COMPILER}" "unity=${TAILRACE_UNITY}"
  "version=${PROJECT_VERSION}")
tailrace_scenarios(Package installed.py ${arguments})
tailrace_scenarios(Package exports.py ${arguments})
tailrace_scenarios(NewProject projects.py ${arguments})
