# Defines Tailrace::tailrace, the shared library, and Tailrace::program.
include(CMakeFindDependencyMacro)
find_dependency(Threads)
include("${CMAKE_CURRENT_LIST_DIR}/TailraceTargets.cmake")
