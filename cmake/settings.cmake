# Compiler settings, shared by the main build and by adapters built on their own.
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 16)
  message(FATAL_ERROR "Stratrace needs GCC 16 or later, but ${CMAKE_CXX_COMPILER} is ${CMAKE_CXX_COMPILER_VERSION}. "
                      "Put a newer one first on the PATH, or name it in CC and CXX.")
endif()
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_C_STANDARD 23)
set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)  # There are none.
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_OPTIMIZE_DEPENDENCIES ON)  # A static library need not wait for those that it uses.
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers)
# An attach tells Stratrace's libraries apart by their build ids, which not every GCC adds unasked.
add_link_options(LINKER:--build-id)
set(STRATRACE_SANITIZE "" CACHE STRING "Sanitisers for the tracer, as -fsanitize takes them")
if(STRATRACE_SANITIZE)
  add_compile_options(-fsanitize=${STRATRACE_SANITIZE} -fno-sanitize-recover=all)
  add_link_options(-fsanitize=${STRATRACE_SANITIZE})
endif()
