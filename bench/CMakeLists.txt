# The headers of an imported target are system headers, so the peers' warnings are not ours.
pkg_check_modules(openmpi REQUIRED IMPORTED_TARGET ompi-c)
pkg_check_modules(mpich REQUIRED IMPORTED_TARGET mpich)
pkg_check_modules(zeromq REQUIRED IMPORTED_TARGET libzmq)

# iceoryx's own CMake package asks for what only its daemon needs.
find_path(iceoryx_include iceoryx_posh/iceoryx_posh_types.hpp REQUIRED
  PATH_SUFFIXES iceoryx/v2.0.3)
add_library(iceoryx INTERFACE IMPORTED)
target_include_directories(iceoryx INTERFACE "${iceoryx_include}")
target_link_libraries(iceoryx INTERFACE iceoryx_posh iceoryx_hoofs iceoryx_platform)

tailrace_sources(common_sources common)
add_library(bench_common STATIC ${common_sources})
target_include_directories(bench_common PUBLIC .)
target_link_libraries(bench_common PUBLIC Threads::Threads)

# Makes the program bench_SUITE_NAME, as a part of the target bench_SUITE.
function(tailrace_contender suite name source)
  add_executable(bench_${suite}_${name} ${suite}/${source})
  target_link_libraries(bench_${suite}_${name} PRIVATE bench_common ${ARGN})
  if(NOT TARGET bench_${suite})
    add_custom_target(bench_${suite})
  endif()
  add_dependencies(bench_${suite} bench_${suite}_${name})
endfunction()

tailrace_contender(local tailrace tailrace.cpp tailrace)
tailrace_contender(local openmpi mpi.cpp PkgConfig::openmpi)
tailrace_contender(local mpich mpi.cpp PkgConfig::mpich)
tailrace_contender(local iceoryx iceoryx.cpp iceoryx)
tailrace_contender(local zeromq zeromq.cpp PkgConfig::zeromq)
tailrace_contender(local limit limit.cpp)
target_compile_definitions(bench_local_openmpi PRIVATE OMPI_SKIP_MPICXX)
target_compile_definitions(bench_local_mpich PRIVATE MPICH_SKIP_MPICXX)

tailrace_contender(frames tailrace tailrace.cpp tailrace)
tailrace_contender(frames zeromq zeromq.cpp PkgConfig::zeromq)
add_dependencies(bench_frames tailrace_cli)

add_custom_target(bench_growth DEPENDS tailrace_cli)

tailrace_contender(recovery tailrace tailrace.cpp tailrace)
tailrace_contender(recovery limit limit.cpp)

tailrace_contender(data tailrace tailrace.cpp tailrace)
tailrace_contender(data vector vector.cpp)
tailrace_contender(data iceoryx iceoryx.cpp iceoryx)
tailrace_contender(data zeromq zeromq.cpp PkgConfig::zeromq)

tailrace_contender(network tailrace tailrace.cpp tailrace)
tailrace_contender(network openmpi mpi.cpp PkgConfig::openmpi)
tailrace_contender(network zeromq zeromq.cpp PkgConfig::zeromq)
tailrace_contender(network socket socket.cpp)
target_compile_definitions(bench_network_openmpi PRIVATE OMPI_SKIP_MPICXX)

tailrace_contender(cluster openmpi mpi.cpp PkgConfig::openmpi)
target_compile_definitions(bench_cluster_openmpi PRIVATE OMPI_SKIP_MPICXX)
add_dependencies(bench_cluster tailrace_cli)

pkg_check_modules(fftw REQUIRED IMPORTED_TARGET fftw3f)
find_library(fftw_mpi fftw3f_mpi REQUIRED)
tailrace_contender(reorg tailrace tailrace.cpp tailrace)
tailrace_contender(reorg openmpi mpi.cpp "${fftw_mpi}" PkgConfig::fftw PkgConfig::openmpi)
target_compile_definitions(bench_reorg_openmpi PRIVATE OMPI_SKIP_MPICXX)
target_compile_options(bench_reorg_openmpi PRIVATE -O3 -march=native)

tailrace_contender(group tailrace tailrace.cpp tailrace)
tailrace_contender(group openmpi mpi.cpp PkgConfig::openmpi)
tailrace_contender(group mpich mpi.cpp PkgConfig::mpich)
target_compile_definitions(bench_group_openmpi PRIVATE OMPI_SKIP_MPICXX)
target_compile_definitions(bench_group_mpich PRIVATE MPICH_SKIP_MPICXX)
add_dependencies(bench_group tailrace_cli)
tailrace_contender(group call call.cpp tailrace)
add_dependencies(bench_group bench_local_openmpi bench_local_mpich bench_local_zeromq)

add_custom_target(bench_python)
add_dependencies(bench_python tailrace_python bench_local_limit)

tailrace_contender(udp sender sender.cpp)
tailrace_contender(udp limit limit.cpp)
tailrace_contender(udp sink sink.cpp tailrace)
add_dependencies(bench_udp tailrace_cli)
