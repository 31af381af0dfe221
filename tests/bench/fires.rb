# frozen_string_literal: true

# As fires.py.
require 'stratrace'

class Empty
  def fire(_text, _number); end
end

def repeat(target, count)
  start = Process.clock_gettime(Process::CLOCK_MONOTONIC)
  number = 0
  target.fire('SELECT 1', number) while (number += 1) <= count
  puts (Process.clock_gettime(Process::CLOCK_MONOTONIC) - start) * 1e9 / count
end

probe = Stratrace::Provider.new('bench', hit: [String, Integer])[:hit]
$stdout.sync = true
puts 'ready'
$stdin.gets
repeat(ARGV[0] == 'probe' ? probe : Empty.new, Integer(ARGV[1]))
