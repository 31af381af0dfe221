# = options --ruby-blocks
# : Object#run
# :   Object#twice
# :     block in run *2
# :   Object#mark
def twice
  yield
  yield
end

def mark = nil

def run
  twice { 1 }
  mark
end

run
