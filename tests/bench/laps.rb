# As laps.pl.
def leaf = nil
def now = Process.clock_gettime(Process::CLOCK_MONOTONIC)

def longest_gap
  longest = 0
  finish = (last = now) + 0.5
  while (time = now) < finish
    longest = time - last if time - last > longest
    last = time
  end
  longest
end

def lap
  start = now
  count = 200_000
  leaf while (count -= 1) >= 0
  now - start
end

$stdout.sync = true
$stdin.each_line { |line| puts line.include?('gap') ? longest_gap : lap }
