set(binding_source ${folder}/native.cc)
set(binding_libraries lib_pybind11)
set(binding_name _native)
set(binding_home stratrace)
set(probes_path _probes)
set(probes_sources common/watcher.cc)

# Unlike Perl and Ruby, Python finds a package in one folder only.
file(GLOB modules CONFIGURE_DEPENDS ${folder}/stratrace/*.py)
file(MAKE_DIRECTORY ${built}/${binding_home})
foreach(module ${modules})
  cmake_path(GET module FILENAME name)
  file(CREATE_LINK ${module} ${built}/${binding_home}/${name} SYMBOLIC)
endforeach()
