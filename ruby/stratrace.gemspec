# frozen_string_literal: true

# scripts/package builds the gem, from a copy of this folder that has the C++ in native/.
abort 'Build the gem with scripts/package ruby' unless Dir.exist?("#{__dir__}/native")

Gem::Specification.new do |spec|
  spec.name = 'stratrace'
  spec.version = File.read("#{__dir__}/native/CMakeLists.txt")[/project\(stratrace VERSION (\S+)/, 1]
  spec.summary = 'Trace a Ruby program through libc into the kernel, and declare USDT probes'
  spec.authors = ['The Stratrace authors']
  spec.license = 'MIT'
  spec.required_ruby_version = '>= 3.1'
  spec.requirements = ['Linux on x86-64', 'GCC 16', 'CMake 4.4']
  spec.files = Dir.glob('**/*', base: __dir__).select { |path| File.file?("#{__dir__}/#{path}") }
  spec.bindir = 'exe'
  spec.executables = ['stratrace']
  spec.extensions = ['ext/stratrace/extconf.rb']
  spec.rdoc_options = ['--exclude', 'native']
end
