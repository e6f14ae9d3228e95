tailrace_sources(examples library devices data rails group)

# Runs a schema compiler whose last argument is to be an output folder, and leaves what it makes in
# generated/. It runs while configuring, since clang-tidy needs the headers and builds nothing.
set(generated "${CMAKE_CURRENT_BINARY_DIR}/generated")
function(tailrace_generate schema)
  set(fresh "${generated}/fresh")
  file(MAKE_DIRECTORY "${fresh}")
  execute_process(COMMAND ${ARGN} "${fresh}" ${schema}
    WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}/data" COMMAND_ERROR_IS_FATAL ANY)
  file(GLOB names RELATIVE "${fresh}" "${fresh}/*")
  foreach(name IN LISTS names)
    file(COPY_FILE "${fresh}/${name}" "${generated}/${name}" ONLY_IF_DIFFERENT)
  endforeach()
  file(REMOVE_RECURSE "${fresh}")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS data/${schema})
endfunction()

# Two examples need a serialiser. Only a build with tests insists on them.
if(TAILRACE_TESTS)
  set(required REQUIRED)
else()
  set(required "")
endif()

find_program(TAILRACE_FLATC flatc ${required})
find_path(TAILRACE_FLATBUFFERS_HEADERS flatbuffers/flatbuffers.h ${required})
if(TAILRACE_FLATC AND TAILRACE_FLATBUFFERS_HEADERS)
  tailrace_generate(flatbuffers_event.fbs "${TAILRACE_FLATC}" --cpp --gen-mutable -o)
  add_library(tailrace_schema_flatbuffers INTERFACE)
  target_include_directories(tailrace_schema_flatbuffers SYSTEM INTERFACE
    "${generated}" "${TAILRACE_FLATBUFFERS_HEADERS}")
else()
  list(FILTER examples EXCLUDE REGEX "/flatbuffers\\.cpp$")
endif()

find_program(TAILRACE_PROTOC protoc ${required})
find_path(TAILRACE_PROTOBUF_HEADERS google/protobuf/message_lite.h ${required})
find_library(TAILRACE_PROTOBUF_LITE protobuf-lite ${required})
if(TAILRACE_PROTOC AND TAILRACE_PROTOBUF_HEADERS AND TAILRACE_PROTOBUF_LITE)
  tailrace_generate(protobuf_run.proto "${TAILRACE_PROTOC}" --cpp_out)
  add_library(tailrace_schema_protobuf STATIC "${generated}/protobuf_run.pb.cc")
  target_include_directories(tailrace_schema_protobuf SYSTEM PUBLIC
    "${generated}" "${TAILRACE_PROTOBUF_HEADERS}")
  target_link_libraries(tailrace_schema_protobuf PUBLIC "${TAILRACE_PROTOBUF_LITE}")
  # Neither the compiler's warnings nor clang-tidy's are for generated code.
  target_compile_options(tailrace_schema_protobuf PRIVATE -w)
  set_target_properties(tailrace_schema_protobuf PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
else()
  list(FILTER examples EXCLUDE REGEX "/protobuf\\.cpp$")
endif()

foreach(example IN LISTS examples)
  get_filename_component(name ${example} NAME_WE)
  add_executable(example_${name} ${example})
  set_target_properties(example_${name} PROPERTIES OUTPUT_NAME example-${name})
  target_link_libraries(example_${name} PRIVATE
    Tailrace::tailrace $<TARGET_NAME_IF_EXISTS:tailrace_schema_${name}>)
endforeach()

# GCC comes with OpenMP. With another compiler, the example has one thread a rank.
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  target_compile_options(example_heat PRIVATE -fopenmp)
  target_link_options(example_heat PRIVATE -fopenmp)
endif()

# FFTW is under the GPL, so nothing but this example and the benchmarks may link it.
pkg_check_modules(fftw ${required} IMPORTED_TARGET fftw3f)
if(fftw_FOUND)
  add_executable(range-doppler radar/range_doppler.cpp)
  target_link_libraries(range-doppler PRIVATE Tailrace::tailrace PkgConfig::fftw)
  add_executable(example_live_radar radar/live_radar.cpp)
  set_target_properties(example_live_radar PROPERTIES OUTPUT_NAME example-live-radar)
  target_link_libraries(example_live_radar PRIVATE Tailrace::tailrace PkgConfig::fftw)
endif()
