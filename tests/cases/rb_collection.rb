# Names stay right when the collector frees and moves the objects that they were looked up by.
# : Object#run
# :   Red#red *2
# :   Blue#blue *2
# :   Red#red *2
# :   Blue#blue *2
# :   require shellwords
# = path ruby:Object#run > ruby:garbage collection
# = path ruby:require shellwords > syscall:openat
def run
  %w[Red Blue Red Blue].each do |name|
    Object.class_eval("class #{name}; def #{name.downcase} = 1; end", __FILE__, __LINE__)
    object = Object.const_get(name).new
    object.send(name.downcase)
    GC.compact
    object.send(name.downcase)
    Object.send(:remove_const, name)
    GC.start
  end
  p require('shellwords')
end

run
