find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
find_package(fmt REQUIRED)
find_package(OpenSSL 3 REQUIRED)
find_package(nlohmann_json REQUIRED)
pkg_check_modules(zstd REQUIRED IMPORTED_TARGET libzstd)
pkg_check_modules(lz4 REQUIRED IMPORTED_TARGET liblz4)
# Only their headers: the libraries are loaded when they are first needed.
pkg_check_modules(hwloc REQUIRED hwloc>=2.5)
find_path(ucx_include ucp/api/ucp.h REQUIRED)
pkg_check_modules(pmix REQUIRED pmix>=3)
find_path(norm_include normApi.h REQUIRED)
find_path(pcap_include pcap/pcap.h REQUIRED)
find_path(zmq_include zmq.h REQUIRED)
pkg_check_modules(xxhash REQUIRED IMPORTED_TARGET libxxhash)
pkg_check_modules(toml REQUIRED IMPORTED_TARGET tomlplusplus)
# libhwy.so calibrates a timer for 6 ms whenever it is loaded, so only a program that calls into it
# is linked to it. HWY_DYNAMIC_DISPATCH does; kernels avoid that by asking __builtin_cpu_supports().
pkg_check_modules(highway REQUIRED libhwy>=1.0.3)
add_library(tailrace_highway INTERFACE IMPORTED)
target_include_directories(tailrace_highway INTERFACE ${highway_INCLUDE_DIRS})
target_link_libraries(tailrace_highway INTERFACE
  -Wl,--push-state,--as-needed ${highway_LINK_LIBRARIES} -Wl,--pop-state)
