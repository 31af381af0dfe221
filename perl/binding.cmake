set(binding_source ${CMAKE_CURRENT_BINARY_DIR}/Stratrace.cc)
set(binding_name Stratrace)
set(binding_home auto/Devel/Stratrace)
set(probes_path Probes/Probes)
add_custom_command(
  OUTPUT ${binding_source}
  COMMAND ${interpreter} -MExtUtils::ParseXS -e
          [[ExtUtils::ParseXS->new->process_file(filename => shift, output => shift, prototypes => 0, linenumbers => 0)]]
          ${folder}/Stratrace.xs ${binding_source}
  DEPENDS ${folder}/Stratrace.xs
  VERBATIM)
