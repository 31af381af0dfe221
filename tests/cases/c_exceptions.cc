// C++ exceptions, pthread_exit and cancellation unwind through probed frames, a chain of tail calls included.
// = options --native *:*
// = flags -pthread
// : main
// :   shop::catcher()
// :     shop::holder() (unwound)
// :       shop::relay(int) (unwound)
// :         shop::forward(int) (unwound)
// :           shop::thrower(int) (unwound)
// :       shop::cleanup()
// :     shop::cleanup()
// : ---
// : shop::quitter(void*) (unwound)
// :   shop::quit() (unwound)
// :   shop::cleanup()
// : ---
// : shop::sleeper(void*) (unwound)
// :   shop::block() (unwound)
// :   shop::cleanup()
#include <pthread.h>
#include <unistd.h>

#include <cstdio>
#include <stdexcept>

#define FUNCTION __attribute__((noipa))

namespace shop {

FUNCTION void cleanup() { std::puts("cleanup"); }
struct Guard {
  ~Guard() { cleanup(); }
};

FUNCTION int thrower(int n) { return n > 0 ? throw std::runtime_error("thrown") : n; }
FUNCTION int forward(int n) { return thrower(n + 1); }
FUNCTION int relay(int n) { return forward(n + 1); }
FUNCTION int holder() {
  const Guard guard;
  return relay(0);
}
FUNCTION void catcher() {
  try {
    holder();
  } catch (const std::exception& error) {
    std::puts(error.what());
  }
  cleanup();
}

FUNCTION void quit() { pthread_exit(nullptr); }
FUNCTION void* quitter(void*) {
  const Guard guard;
  quit();
  return nullptr;
}

FUNCTION void block() {
  int ends[2];
  if (pipe(ends) == 0 && read(ends[0], ends, 1) < 0) std::puts("interrupted");
}
FUNCTION void* sleeper(void*) {
  const Guard guard;
  block();
  return nullptr;
}

}  // namespace shop

int main() {
  shop::catcher();
  pthread_t thread;
  pthread_create(&thread, nullptr, shop::quitter, nullptr);
  pthread_join(thread, nullptr);
  pthread_create(&thread, nullptr, shop::sleeper, nullptr);
  usleep(100'000);
  pthread_cancel(thread);
  void* result = nullptr;
  pthread_join(thread, &result);
  std::printf("%d\n", result == PTHREAD_CANCELED);
}
