require_library(lib_catch2 "" catch2/catch.hpp catch2)
add_executable(unit-tests block_test.cc glob_test.cc main.cc relocation_test.cc ring_reader_test.cc ring_test.cc
               sandbox_test.cc stitcher_test.cc)
target_link_libraries(unit-tests PRIVATE attach collect views lib_catch2)
if(STRATRACE_SANITIZE)
  target_sources(unit-tests PRIVATE ../../core/agent/backlog.cc ../../core/agent/claim.cc ../../core/agent/ring.cc)
endif()
target_link_libraries(unit-tests PRIVATE agent gates agent)
target_compile_options(unit-tests PRIVATE -O0)

# Built by scripts/fuzz, with clang.
foreach(target d recording ring)
  add_executable(${target}-fuzzer EXCLUDE_FROM_ALL ../fuzz/${target}_fuzzer.cc)
  target_link_libraries(${target}-fuzzer PRIVATE -fsanitize=fuzzer)
endforeach()
target_link_libraries(d-fuzzer PRIVATE d)
target_link_libraries(recording-fuzzer PRIVATE exports)
target_link_libraries(ring-fuzzer PRIVATE collect exports)
