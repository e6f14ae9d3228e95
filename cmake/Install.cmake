# The shared library, the manual page, and the rules that install them with the program. No installed
# file names the prefix, so the whole tree may be moved.

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

# Before 1.0, a minor version may change the binary interface.
set(abi_version ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
set(export_map "${CMAKE_CURRENT_LIST_DIR}/exports.map")

add_library(tailrace_shared SHARED $<TARGET_OBJECTS:tailrace>)
set_target_properties(tailrace_shared PROPERTIES
  OUTPUT_NAME tailrace EXPORT_NAME tailrace VERSION ${PROJECT_VERSION} SOVERSION ${abi_version}
  LINKER_LANGUAGE CXX LINK_DEPENDS "${export_map}")
target_include_directories(tailrace_shared INTERFACE
  "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>")
target_compile_features(tailrace_shared INTERFACE cxx_std_20)
# The static library is named only for the sake of its dependencies.
target_link_libraries(tailrace_shared PUBLIC Threads::Threads PRIVATE tailrace)
# Calls within the library are direct. It stays loaded, since threads end by running its code.
target_link_options(tailrace_shared PRIVATE "LINKER:--version-script=${export_map}"
  LINKER:-Bsymbolic-functions LINKER:-z,nodelete LINKER:--as-needed)
# For dependencies that are not in the system's own folders.
set_target_properties(tailrace_shared tailrace_cli tailrace_web PROPERTIES
  INSTALL_RPATH_USE_LINK_PATH ON)

set(manual "${PROJECT_BINARY_DIR}/tailrace.1")
add_custom_command(OUTPUT "${manual}"
  COMMAND "${CMAKE_COMMAND}" "-DPROGRAM=${CMAKE_CROSSCOMPILING_EMULATOR};$<TARGET_FILE:tailrace_cli>"
          "-DVERSION=${PROJECT_VERSION}" "-DINPUT=${PROJECT_SOURCE_DIR}/cli/tailrace.1.in"
          "-DOUTPUT=${manual}" -P "${CMAKE_CURRENT_LIST_DIR}/Manual.cmake"
  DEPENDS tailrace_cli cli/tailrace.1.in "${CMAKE_CURRENT_LIST_DIR}/Manual.cmake"
  COMMENT "Making the manual page"
  VERBATIM)
add_custom_target(tailrace_installed ALL DEPENDS "${manual}")
add_dependencies(tailrace_installed tailrace_shared)

install(TARGETS tailrace_shared tailrace_cli EXPORT TailraceTargets
  INCLUDES DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}")
# The program looks for it there, from wherever it is itself.
cmake_path(SET helpers NORMALIZE "${CMAKE_INSTALL_BINDIR}/../libexec/tailrace")
install(TARGETS tailrace_web DESTINATION "${helpers}")
install(DIRECTORY include/tailrace TYPE INCLUDE FILES_MATCHING PATTERN *.hpp)
install(FILES "${manual}" DESTINATION "${CMAKE_INSTALL_MANDIR}/man1")
# They keep their places, for the sake of the links between them.
set(documents "${CMAKE_INSTALL_DATAROOTDIR}/doc/tailrace")
install(FILES README.md DESTINATION "${documents}")
install(DIRECTORY docs examples DESTINATION "${documents}"
  REGEX "/(CMakeLists\\.txt|__pycache__|[^/]*\\.tlr)$" EXCLUDE)

# find_package() works on the build directory too.
configure_file(cmake/TailraceConfig.cmake TailraceConfig.cmake COPYONLY)
write_basic_package_version_file(TailraceConfigVersion.cmake COMPATIBILITY SameMinorVersion)
export(EXPORT TailraceTargets NAMESPACE Tailrace::)
set(config_folder "${CMAKE_INSTALL_LIBDIR}/cmake/Tailrace")
install(EXPORT TailraceTargets NAMESPACE Tailrace:: DESTINATION "${config_folder}")
install(FILES cmake/TailraceConfig.cmake "${PROJECT_BINARY_DIR}/TailraceConfigVersion.cmake"
  DESTINATION "${config_folder}")

file(RELATIVE_PATH lib_to_include "${CMAKE_INSTALL_FULL_LIBDIR}" "${CMAKE_INSTALL_FULL_INCLUDEDIR}")
configure_file(cmake/tailrace.pc.in tailrace.pc @ONLY)
install(FILES "${PROJECT_BINARY_DIR}/tailrace.pc" DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig")

if(PROJECT_IS_TOP_LEVEL)
  include("${CMAKE_CURRENT_LIST_DIR}/Debian.cmake")
endif()
