set(binding_source ${folder}/ext/stratrace/native.cc)
set(binding_name native)
set(binding_home stratrace)
