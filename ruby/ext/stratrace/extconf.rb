# frozen_string_literal: true

require 'rbconfig'
require 'shellwords'

abort 'Stratrace needs Linux' unless RUBY_PLATFORM.include?('linux')

gem_root = File.expand_path('../..', __dir__)
build = ['sh', "#{gem_root}/native/runtimes/build-package", 'ruby', RbConfig.ruby, gem_root]

# CMake builds the extension, along with the tracer and the adapter. RubyGems sets sitearchdir.
File.write('Makefile', <<~MAKE)
  all clean:
  install:
  \t#{build.shelljoin.gsub('$', '$$')} "$(sitearchdir)/stratrace"
MAKE
