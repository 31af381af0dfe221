# The extension libraries of the pip, cpan and gem packages. They are built for the tests, under packages/LANGUAGE,
# and by runtimes/build-package, which names the package's sources as -DPACKAGE.
#
# Each package's binding.cmake sets binding_source, binding_name, and binding_home: the library's folder, from the
# interpreter's search path. For the library of call probes it sets probes_path, from there, and probes_sources.
function(add_binding language interpreter includes flags)
  set(folder ${PROJECT_SOURCE_DIR}/${language})
  if(DEFINED PACKAGE)
    set(folder ${PACKAGE})
  elseif(NOT STRATRACE_TESTS)
    return()
  endif()
  set(built ${PROJECT_BINARY_DIR}/packages/${language})
  include(${folder}/binding.cmake)
  set(home ${built}/${binding_home})
  file(MAKE_DIRECTORY ${home})
  file(CREATE_LINK ${PROJECT_BINARY_DIR}/bin ${home}/bin SYMBOLIC)

  set(target ${language}_binding)
  add_library(${target} MODULE ${binding_source})
  target_link_libraries(${target} PRIVATE usdt ${binding_libraries})
  target_include_directories(${target} SYSTEM PRIVATE ${includes})
  target_compile_options(${target} PRIVATE ${flags} -fvisibility=hidden -fno-plt -fno-sanitize=all)
  target_compile_definitions(${target} PRIVATE STRATRACE_VERSION="${PROJECT_VERSION}")
  target_link_options(${target} PRIVATE -fno-sanitize=all LINKER:--as-needed,--exclude-libs,ALL,-z,nodelete)
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${binding_name} PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${home})

  set(probes ${language}_probes)
  add_library(${probes} MODULE ${language}/probes.cc common/call_probes.cc ${probes_sources}
              ${PROJECT_SOURCE_DIR}/core/x86_64/gates/call_on_stack.S $<TARGET_OBJECTS:${language}_adapter>)
  target_link_libraries(${probes} PRIVATE ${language} abi)
  target_include_directories(${probes} PRIVATE $<TARGET_PROPERTY:gates,INTERFACE_INCLUDE_DIRECTORIES>)
  target_include_directories(${probes} SYSTEM PRIVATE ${includes})
  target_compile_options(${probes} PRIVATE $<TARGET_PROPERTY:${language}_adapter,COMPILE_OPTIONS>)
  target_link_options(${probes} PRIVATE -fno-sanitize=all LINKER:--as-needed,-Bsymbolic,-z,nodelete)
  cmake_path(GET probes_path PARENT_PATH probes_folder)
  cmake_path(GET probes_path FILENAME probes_name)
  set_target_properties(${probes} PROPERTIES OUTPUT_NAME ${probes_name} PREFIX ""
                        LIBRARY_OUTPUT_DIRECTORY ${home}/${probes_folder})

  if(DEFINED PACKAGE)
    install(TARGETS ${target} DESTINATION .)
    install(TARGETS ${probes} DESTINATION ./${probes_folder})
  endif()
endfunction()
