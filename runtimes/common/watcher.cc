#include "common/watcher.h"

#include <pthread.h>

#include <chrono>
#include <csignal>
#include <mutex>
#include <thread>

#include "common/call_probes.h"

namespace stratrace::call_probes {
namespace {

using namespace std::chrono_literals;

std::atomic<uint32_t> followed;
std::atomic<bool> stopped;
std::mutex* asking;  // A forked child makes another, since the parent's may have been copied locked.

std::chrono::nanoseconds others_cpu_time() {
  timespec all{};
  timespec own{};
  clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &all);
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &own);
  return std::chrono::seconds(all.tv_sec - own.tv_sec) + std::chrono::nanoseconds(all.tv_nsec - own.tv_nsec);
}

void* watch(void* /*unused*/) {
  pthread_setname_np(pthread_self(), "stratrace");
  uint32_t asked_for = followed;
  std::chrono::nanoseconds asked_at{};
  while (true) {
    std::this_thread::sleep_for(40ms);
    const uint32_t wanted = listeners();
    if (wanted == followed) {
      asked_for = wanted;
      continue;
    }
    // Requests would pile up in an interpreter that is asleep.
    if (wanted == asked_for && others_cpu_time() - asked_at < 200us) continue;
    asked_for = wanted;
    asked_at = others_cpu_time();
    const std::scoped_lock lock(*asking);
    if (stopped) return nullptr;
    ask_interpreter();
  }
}

}  // namespace

bool follow_listeners() {
  const uint32_t wanted = listeners();
  if (followed.exchange(wanted) == wanted) return false;
  switch_session(wanted != 0);
  return true;
}

int start_watcher() {
  asking = new std::mutex;
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
  sigset_t all;  // The program's signals are for its own threads.
  sigfillset(&all);
  pthread_attr_setsigmask_np(&attributes, &all);
  pthread_t thread{};
  const int error = stopped ? 0 : pthread_create(&thread, &attributes, watch, nullptr);
  pthread_attr_destroy(&attributes);
  return error;
}

void stop_watcher() {
  const std::scoped_lock lock(*asking);
  stopped = true;
}

}  // namespace stratrace::call_probes
