set(sources adapter.cc files.cc inherited.cc subs.cc)
set(header perl.h)
set(package libperl-dev)
set(query -MConfig -e [[print "$Config{ccflags} '-I$Config{archlibexp}/CORE'"]])
