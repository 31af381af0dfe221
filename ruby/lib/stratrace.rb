# frozen_string_literal: true

require 'stratrace/native'
require_relative 'stratrace/provider'

# USDT probes, named spans and recordings, from inside a Ruby program. Requiring this starts no thread and changes
# nothing in the interpreter. <tt>require 'stratrace/probes'</tt> adds call probes.
#
#   Stratrace.record('out.trace') do
#     Stratrace.span('load the catalogue') { load_catalogue }
#   end
module Stratrace
  # Records this process into a file while the block runs, and returns what the block does. The options are those of
  # <tt>stratrace record</tt>. Raises Stratrace::Error if the tracer cannot start, or cannot write the file.
  def self.record(file, *options, &)
    raise LocalJumpError, 'no block given' unless block_given?

    record_region(File.path(file), *options.map(&:to_s), &)
  end
end
