# Ruby reports no returns for the frames that a stack overflow or a continuation skips.
# : Object#run
# :   Object#after_overflow
# :   Object#jumps (unwound)
# :   Object#after_jump
$VERBOSE = nil
require 'continuation'

def bottomless = [1].each { bottomless }
def jumps(continuation) = continuation.call
def after_overflow = nil
def after_jump = nil

def run
  begin
    bottomless
  rescue SystemStackError
    after_overflow
  end
  callcc { |continuation| jumps(continuation) }
  after_jump
end

run
