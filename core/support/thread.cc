#include "support/thread.h"

#include <pthread.h>
#include <sched.h>

#include <future>

namespace stratrace {

std::jthread start_beside(std::move_only_function<void()> work) {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) return std::jthread(std::move(work));
  std::promise<void> moved;
  std::jthread thread([allowed, moved = moved.get_future(), work = std::move(work)] mutable {
    moved.wait();
    sched_setaffinity(0, sizeof allowed, &allowed);
    work();
  });
  CPU_CLR(sched_getcpu(), &allowed);
  pthread_setaffinity_np(thread.native_handle(), sizeof allowed, &allowed);
  moved.set_value();
  return thread;
}

}  // namespace stratrace
