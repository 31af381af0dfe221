# frozen_string_literal: true

# As regions.py.
require 'stratrace'

def repeat(kind, count)
  start = Process.clock_gettime(Process::CLOCK_MONOTONIC)
  number = 0
  Stratrace.__send__(kind, 'region') { nil } while (number += 1) <= count
  puts (Process.clock_gettime(Process::CLOCK_MONOTONIC) - start) * 1e9 / count
end

$stdout.sync = true
puts 'ready'
$stdin.gets
repeat(ARGV[0].to_sym, Integer(ARGV[1]))
