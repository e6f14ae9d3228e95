# Fails the build when a folder of src/ includes a header from a later one.
# Included, it defines tailrace_check_layers(); run as a script, it does the check.

if(NOT CMAKE_SCRIPT_MODE_FILE)
  function(tailrace_check_layers)
    file(GLOB_RECURSE files CONFIGURE_DEPENDS src/*.cpp src/*.hpp include/*.hpp)
    string(REPLACE ";" "," layers "${ARGN}")
    add_custom_command(OUTPUT layers.checked
      COMMAND "${CMAKE_COMMAND}" "-DROOT=${PROJECT_SOURCE_DIR}" "-DLAYERS=${layers}"
              -P "${CMAKE_CURRENT_FUNCTION_LIST_FILE}"
      COMMAND "${CMAKE_COMMAND}" -E touch layers.checked
      DEPENDS ${files}
      COMMENT "Checking layers"
      VERBATIM)
    add_custom_target(tailrace_layers DEPENDS layers.checked)
  endfunction()
  return()
endif()

cmake_policy(VERSION 3.25)
string(REPLACE "," ";" layers "${LAYERS}")

# The layer that each public header belongs to.
set(public_os rail error deadline)
set(public_memory buffer)
set(public_message header message filter compression)
set(public_progress future when detail/promise)
set(public_link channel network)
set(public_channel node async)
set(public_data type_id typed array pmr serialiser flatbuffers growing_buffer region persistent)
set(public_request request)
set(public_group group group_data)
set(public_call call detail/invocation detail/marshal)
set(public_reorg distribution reorg)
set(public_workers workers detail/assignment)
set(public_device device frame_builder options tailrace)

set(allowed "")
foreach(layer IN LISTS layers)
  list(APPEND allowed "\"${layer}/")
  file(GLOB_RECURSE files "${ROOT}/src/${layer}/*")
  foreach(header IN LISTS public_${layer})
    list(APPEND allowed "<tailrace/${header}\\.hpp")
    file(GLOB found "${ROOT}/include/tailrace/${header}.hpp")
    list(APPEND files ${found})
  endforeach()
  list(JOIN allowed "|" pattern)
  foreach(file IN LISTS files)
    file(STRINGS "${file}" includes REGEX "^#include (\"|<tailrace/)")
    list(FILTER includes EXCLUDE REGEX "^#include (${pattern})")
    if(includes)
      message(SEND_ERROR "${file} is in the layer '${layer}', so it may not use: ${includes}")
    endif()
  endforeach()
endforeach()
