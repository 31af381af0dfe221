# frozen_string_literal: true

# A program that takes long to start, although it loads only a few libraries.
require 'tmpdir'

# Each plug-in's folder goes ahead of Ruby's own.
module Plugins
  def self.register(count)
    count.times { |number| $LOAD_PATH.unshift("#{Dir.tmpdir}/no-such-plugin-#{number}/lib") }
  end
end

# The libraries that the program needs.
module App
  def self.boot
    %w[json yaml erb optparse logger time].each { |library| require library }
  end
end

Plugins.register(800)
App.boot
