# One .deb of all that is installed. Included, this sets up CPack, which then runs it as a script
# before and after packing.

if(CPACK_PACKAGE_FILES)
  # CPack adds scripts that call ldconfig. The trigger does that, and needs no shell under
  # `dpkg --root`.
  set(tree "${CPACK_TOPLEVEL_DIRECTORY}/repacked")
  execute_process(COMMAND dpkg-deb --raw-extract "${CPACK_PACKAGE_FILES}" "${tree}"
    COMMAND_ERROR_IS_FATAL ANY)
  file(REMOVE "${tree}/DEBIAN/postinst" "${tree}/DEBIAN/postrm")
  execute_process(COMMAND chmod -R u=rwX,go=rX "${tree}" COMMAND_ERROR_IS_FATAL ANY)
  execute_process(COMMAND dpkg-deb --root-owner-group -Zgzip -z6 --build "${tree}"
    "${CPACK_PACKAGE_FILES}" OUTPUT_QUIET COMMAND_ERROR_IS_FATAL ANY)
  return()
elseif(CPACK_TEMPORARY_DIRECTORY)
  file(GLOB pages "${CPACK_TEMPORARY_DIRECTORY}/usr/share/man/man1/*.1")
  execute_process(COMMAND gzip -9n ${pages} COMMAND_ERROR_IS_FATAL ANY)
  return()
endif()

set(CPACK_GENERATOR DEB)
set(CPACK_SOURCE_GENERATOR "")
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_PRE_BUILD_SCRIPTS "${CMAKE_CURRENT_LIST_FILE}")
set(CPACK_POST_BUILD_SCRIPTS "${CMAKE_CURRENT_LIST_FILE}")
set(CPACK_STRIP_FILES ON)

set(CPACK_PACKAGE_NAME tailrace)
set(CPACK_PACKAGE_CONTACT "Tailrace maintainers <maintainers@tailrace.invalid>"
  CACHE STRING "The Maintainer of the .deb")
set(CPACK_PACKAGE_DESCRIPTION
  "Tailrace is a C++20 messaging library that makes no copy on a host, and a
program that runs pipelines of devices and builds time frames from the data of
many sources. This package has the program, the shared library, its headers
and the manual.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)

set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
# dpkg-shlibdeps cannot see the libraries that are loaded when they are first needed.
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "libhwloc15, libpmix2, libzmq5")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "libucx0, libnorm1, libpcap0.8, g++, cmake, make, pkg-config")

file(CONFIGURE OUTPUT debian/shlibs
  CONTENT "libtailrace ${abi_version} tailrace (>= ${PROJECT_VERSION})\n")
file(CONFIGURE OUTPUT debian/triggers CONTENT "activate-noawait ldconfig\n")
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA
  "${PROJECT_BINARY_DIR}/debian/shlibs" "${PROJECT_BINARY_DIR}/debian/triggers")

include(CPack)
