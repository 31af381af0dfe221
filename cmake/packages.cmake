# The extension libraries of the pip, cpan and gem packages. They are built for the tests, under packages/LANGUAGE,
# and by runtimes/build-package, which names the package's sources as -DPACKAGE.
#
# Each package's binding.cmake sets binding_source, binding_name, and binding_home: the library's folder, from the
# interpreter's search path.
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
  target_compile_options(${target} PRIVATE ${flags} -fvisibility=hidden -fno-plt -Wno-unused-parameter)
  target_compile_definitions(${target} PRIVATE STRATRACE_VERSION="${PROJECT_VERSION}")
  target_link_options(${target} PRIVATE LINKER:--as-needed,--exclude-libs,ALL,-z,nodelete)
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${binding_name} PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${home})
  if(DEFINED PACKAGE)
    install(TARGETS ${target} DESTINATION .)
  endif()
endfunction()
