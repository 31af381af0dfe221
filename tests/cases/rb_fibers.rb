# A lane for each fiber and thread, even when one takes the address of another that was collected.
# : Object#run
# :   Object#mark *3
# : ---
# : Object#work
# :   Object#pause
# :   Object#mark
# : ---
# : Object#work
# :   Object#pause
# :   Object#mark
# : ---
# : Object#work (open)
# :   Object#pause (open)
# : ---
# : Object#produce
# : ---
# : Object#doomed
# :   Object#mark
# : ---
# : Object#mark
# = path ruby:Object#pause > syscall:getppid
def mark = nil

def pause
  Fiber.yield
  Process.ppid
end

def work
  pause
  mark
end

def produce = yield(1)

def doomed(started)
  started << true
  sleep
ensure
  mark
end

def run
  Fiber.new { work }.resume
  2.times do
    GC.start
    Fiber.new { work }.tap(&:resume).tap { mark }.resume
  end
  items = to_enum(:produce)
  loop { p items.next }
  started = Queue.new
  Thread.new { doomed(started) }.tap { started.pop }.kill.join
  Thread.new { mark }.join
  mark
end

run
