// vfork and posix_spawn run a child on the parent's memory; it still gets a lane of its own.
// = options --native c_spawning:* --native libc.so*:*
// = flags -fno-optimize-sibling-calls
// : main
// :   by_vfork *2
// :   by_spawn *2
// :   mark
// : ---
// :     in_child *2
// : ---
// :     in_child *2
// : ---
// : main
// :   mark
// : ---
// : main
// :   mark
// = path native:by_spawn > native:posix_spawn > syscall:execve
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#define FUNCTION __attribute__((noipa))

FUNCTION void mark(void) {
  sigset_t blocked;
  sigprocmask(SIG_BLOCK, NULL, &blocked);
  printf("blocked %d\n", sigismember(&blocked, SIGUSR1));
}
FUNCTION void in_child(void) { getppid(); }

FUNCTION int by_vfork(const char* path) {
  if (vfork() == 0) {
    in_child();
    in_child();
    execl(path, path, "child", NULL);
    _exit(9);
  }
  int status = 0;
  wait(&status);
  return status;
}

FUNCTION int by_spawn(char* path) {
  pid_t pid = 0;
  const int error = posix_spawn(&pid, path, NULL, NULL, (char*[]){path, "child", NULL}, NULL);
  wait(NULL);
  return error;
}

int main(int argc, char** argv) {
  if (argc == 1) {
    printf("%d %d\n", by_vfork(argv[0]), by_vfork("/missing"));
    printf("%d %d\n", by_spawn(argv[0]), by_spawn("/missing"));
  }
  mark();
}
