# tailrace-web, which `tailrace run --web` starts. Only it links the web server and its libraries.

pkg_check_modules(httplib REQUIRED IMPORTED_TARGET cpp-httplib)
pkg_check_modules(prometheus REQUIRED IMPORTED_TARGET prometheus-cpp-core)

set(scripts format.js dom.js graph.js plots.js tables.js page.js)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS page.html page.css ${scripts})
file(READ page.html html)
file(READ page.css style)
set(script "'use strict';\n")
foreach(file IN LISTS scripts)
  file(READ ${file} text)
  string(APPEND script "${text}")
endforeach()
configure_file(assets.hpp.in assets.hpp @ONLY)

add_executable(tailrace_web main.cpp server.cpp site.cpp)
set_target_properties(tailrace_web PROPERTIES OUTPUT_NAME tailrace-web)
target_include_directories(tailrace_web PRIVATE ../src)
target_include_directories(tailrace_web SYSTEM PRIVATE "${CMAKE_CURRENT_BINARY_DIR}")
target_link_libraries(tailrace_web
  PRIVATE tailrace OpenSSL::Crypto PkgConfig::httplib PkgConfig::prometheus)
# It is built when the program is, and only then.
set_target_properties(tailrace_web PROPERTIES EXCLUDE_FROM_ALL ON)
add_dependencies(tailrace_cli tailrace_web)
