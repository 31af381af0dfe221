# The adapters. In the main build: one for each interpreter that the system has, with its headers. On its own, as
# stratrace-add-adapter runs it: one for -DINTERPRETER=PATH of -DLANGUAGE=NAME.
cmake_minimum_required(VERSION 3.25)
if(NOT DEFINED PROJECT_NAME)
  project(stratrace_adapter LANGUAGES C CXX)
  include(../cmake/settings.cmake)
  include(../cmake/component.cmake)
  component(wire FOLDER ../core/wire)
  set(STRATRACE_LIBRARY_DIR .)
endif()
component(common USES wire)

# Each language's adapter.cmake sets `sources`, `header`, and `query`: the arguments that make the interpreter
# print its compiler flags.
function(add_adapter language interpreter)
  include(${language}/adapter.cmake)
  execute_process(COMMAND ${interpreter} ${query} OUTPUT_VARIABLE flags ERROR_QUIET)
  separate_arguments(flags UNIX_COMMAND "${flags}")
  set(folders ${flags})
  list(FILTER folders INCLUDE REGEX "^-I")
  list(TRANSFORM folders REPLACE "^-I" "")
  list(FILTER flags INCLUDE REGEX "^-(D|fwrapv|fno-strict-aliasing)")
  list(FILTER flags EXCLUDE REGEX "_FORTIFY_SOURCE|_GNU_SOURCE")
  find_file(found ${header} PATHS ${folders} NO_DEFAULT_PATH NO_CACHE)
  if(NOT found AND DEFINED INTERPRETER)
    message(FATAL_ERROR "${interpreter} has no ${header}; install its development package (${package}).")
  elseif(NOT found)
    message(STATUS "No adapter for ${language}: it needs ${package}")
    return()
  endif()

  component(${language} USES common)
  list(TRANSFORM sources PREPEND ${language}/)
  set(target ${language}_adapter)
  add_library(${target} MODULE ${sources})
  target_link_libraries(${target} PRIVATE ${language})
  target_include_directories(${target} SYSTEM PRIVATE ${folders})
  target_compile_options(${target} PRIVATE ${flags} -fvisibility=hidden -fno-exceptions -fno-rtti -fno-plt
                         -fno-threadsafe-statics -fno-sanitize=all -ftls-model=initial-exec -Wno-unused-parameter)
  # Linked as C, so that the interpreter is not made to load the C++ library.
  target_link_options(${target} PRIVATE -fno-sanitize=all LINKER:--as-needed)
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${language} PREFIX "" LINKER_LANGUAGE C
                        LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${STRATRACE_LIBRARY_DIR}/adapters)
  install(TARGETS ${target} DESTINATION ${STRATRACE_LIBRARY_DIR}/adapters)
endfunction()

if(DEFINED INTERPRETER)
  add_adapter(${LANGUAGE} ${INTERPRETER})
  return()
endif()

add_adapter(perl /usr/bin/perl)
add_adapter(python /usr/bin/python3)
add_adapter(ruby /usr/bin/ruby)

# What stratrace-add-adapter builds from, in the build tree and in an installation.
set(kit share/stratrace/adapter-kit)
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/${kit})
foreach(folder cmake core runtimes)
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${folder} ${PROJECT_BINARY_DIR}/${kit}/${folder} SYMBOLIC)
endforeach()
install(DIRECTORY ../cmake ../runtimes DESTINATION ${kit})
install(DIRECTORY ../core/wire DESTINATION ${kit}/core)
configure_file(stratrace-add-adapter ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/stratrace-add-adapter COPYONLY)
install(PROGRAMS stratrace-add-adapter DESTINATION bin)
