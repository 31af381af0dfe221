require_library(lib_catch2 "" catch2/catch.hpp catch2)
add_executable(unit-tests block_test.cc glob_test.cc main.cc ring_reader_test.cc stitcher_test.cc)
target_link_libraries(unit-tests PRIVATE collect views lib_catch2)
target_compile_options(unit-tests PRIVATE -O0)

# Built by scripts/fuzz, with clang.
add_executable(d-fuzzer EXCLUDE_FROM_ALL ../fuzz/d_fuzzer.cc)
target_link_libraries(d-fuzzer PRIVATE d -fsanitize=fuzzer)
