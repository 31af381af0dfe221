component(providers FOLDER . USES d session views SOURCES
          dispatcher.cc dtrace.cc fbt.cc interpreters.cc pid.cc plockstat.cc proc.cc profile.cc provider.cc recorded.cc
          sched.cc script.cc stacks.cc subject.cc syscall.cc syscall_copies.cc tick.cc usdt.cc)
