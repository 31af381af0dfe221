cmake_minimum_required(VERSION 4.4)
project(stratrace VERSION 0.1.0 LANGUAGES C CXX ASM)

include(cmake/settings.cmake)
include(cmake/component.cmake)
include(cmake/dependencies.cmake)
include(cmake/packages.cmake)

# The build tree is laid out as an installation is, so the same relative paths serve both.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(STRATRACE_LIBRARY_DIR lib/stratrace)

add_subdirectory(core)
add_subdirectory(core/usdt)
add_subdirectory(runtimes)

option(STRATRACE_TESTS "Build the unit tests" OFF)
if(STRATRACE_TESTS)
  add_subdirectory(tests/unit)
endif()

install(FILES LICENSE README.md DESTINATION share/doc/stratrace)
install(DIRECTORY scripts/d DESTINATION share/stratrace USE_SOURCE_PERMISSIONS)
install(DIRECTORY docs/ DESTINATION share/doc/stratrace PATTERN stratrace.1 EXCLUDE)
install(FILES docs/stratrace.1 DESTINATION share/man/man1)
