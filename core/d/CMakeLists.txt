find_program(BISON bison)
require(BISON bison)
find_program(FLEX flex)
require(FLEX flex)

component(d FOLDER . USES support wire SOURCES
          actions.cc aggregations.cc aggregator.cc capture_plan.cc checker.cc compiler.cc conversions.cc
          declarations.cc description.cc diagnostic.cc format.cc generator.cc journal.cc machine.cc
          machine_actions.cc memory.cc memory_subroutines.cc names.cc operators.cc options.cc reader.cc
          stack_subroutines.cc string_subroutines.cc subroutine.cc thread_variables.cc types.cc)

add_custom_command(OUTPUT parser.cc parser.hh DEPENDS parser.y
                   COMMAND ${BISON} -Wall --header=parser.hh -o parser.cc ${CMAKE_CURRENT_SOURCE_DIR}/parser.y)
add_custom_command(OUTPUT lexer.cc DEPENDS lexer.l parser.hh
                   COMMAND ${FLEX} -o lexer.cc ${CMAKE_CURRENT_SOURCE_DIR}/lexer.l)
target_sources(d PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/parser.cc ${CMAKE_CURRENT_BINARY_DIR}/lexer.cc)
set_source_files_properties(${CMAKE_CURRENT_BINARY_DIR}/parser.cc ${CMAKE_CURRENT_BINARY_DIR}/lexer.cc
                            PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
# bison counts errors in a variable that it never reads.
set_source_files_properties(${CMAKE_CURRENT_BINARY_DIR}/parser.cc PROPERTIES COMPILE_OPTIONS -Wno-unused-but-set-variable)
