# frozen_string_literal: true

require 'rbconfig'
require 'shellwords'

abort 'Stratrace needs Linux' unless RUBY_PLATFORM.include?('linux')

gem_root = File.expand_path('../..', __dir__)
build = ['sh', "#{gem_root}/native/runtimes/build-package", 'ruby', RbConfig.ruby, gem_root]

# CMake builds the extension, along with the tracer and the adapter. RubyGems sets sitearchdir: in RbConfig,
# or in later versions on make's command line.
File.write('Makefile', <<~MAKE)
  sitearchdir = #{RbConfig::CONFIG['sitearchdir']}
  all clean:
  install:
  \t#{build.shelljoin.gsub('$', '$$')} "$(sitearchdir)/stratrace"
MAKE
