# The model runs none of the project's code, so a sanitizer has nothing to add.
if(CMAKE_CXX_FLAGS MATCHES "-fsanitize")
  return()
endif()

set(check "${CMAKE_CURRENT_SOURCE_DIR}/check.sh")
add_test(NAME Model.NothingIsReusedUnderAReaderOrLeaked COMMAND "${check}")
# The longest test starts first, so that no core waits for it at the end.
set_tests_properties(Model.NothingIsReusedUnderAReaderOrLeaked PROPERTIES COST 20)
add_test(NAME Model.WithoutLeasesMemoryIsReusedUnderAReader
  COMMAND "${check}" -DNO_LEASE no_reuse_under_a_reader)
add_test(NAME Model.WithoutNarrowingOneKeptBufferPinsOthers
  COMMAND "${check}" -DNO_NARROWING pins_only_what_is_kept)
