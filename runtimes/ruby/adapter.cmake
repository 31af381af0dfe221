set(sources adapter.cc fibers.cc methods.cc)
set(header ruby.h)
set(package ruby-dev)
set(query -rrbconfig -e [[print %w[rubyhdrdir rubyarchhdrdir].map { |key| "'-I#{RbConfig::CONFIG[key] }' " }.join]])
