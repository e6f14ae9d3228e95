# Each NAME_fuzz.cpp becomes the libFuzzer program fuzz_NAME.
file(GLOB sources CONFIGURE_DEPENDS *_fuzz.cpp)
foreach(source IN LISTS sources)
  cmake_path(GET source STEM stem)
  string(REGEX REPLACE "_fuzz$" "" name "${stem}")
  add_executable(fuzz_${name} "${source}")
  target_link_libraries(fuzz_${name} PRIVATE tailrace_stock)
  target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
endforeach()
