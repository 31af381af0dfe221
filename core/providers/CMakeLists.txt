component(providers FOLDER . USES d session views SOURCES
          dispatcher.cc
          dtrace.cc
          fbt.cc
          interpreters.cc
          pid.cc
          proc.cc
          provider.cc
          recorded.cc
          sched.cc
          script.cc
          subject.cc
          syscall.cc
          syscall_copies.cc
          tick.cc
          usdt.cc)
