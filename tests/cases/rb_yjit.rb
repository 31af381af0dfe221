# = needs exit defined?(RubyVM::YJIT) ? 0 : 1
# = flags --yjit --yjit-call-threshold=1
# : Object#run
# :   Object#hot *2000
def hot(number) = number + 1
def run = p((1..2000).sum { |number| hot(number) }, RubyVM::YJIT.enabled?)

run
