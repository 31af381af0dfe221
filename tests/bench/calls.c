/* usage: calls native|syscall COUNT */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

__attribute__((noipa)) long leaf(long value) {
  __asm__ volatile("nopl 0(%rax,%rax,1); nopl 0(%rax,%rax,1)");
  return value + 1;
}

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  const long count = strtol(argv[2], NULL, 10);
  long done = 0;
  if (strcmp(argv[1], "native") == 0) {
    while (done < count) done = leaf(done);
  } else {
    for (; done < count; ++done) getppid();
  }
  return 0;
}
