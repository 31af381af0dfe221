// Nothing that a program can observe of its registers, errno or backtrace changes across a probe.
// = options --native *:*
// = flags -rdynamic -fno-optimize-sibling-calls -Wno-psabi
// : main
// :   leaf *40001
// :   many_arguments
// :   extended
// :   vectors
// :   keeps_errno
// :   outer
// :     inner
#include <errno.h>
#include <execinfo.h>
#include <stdio.h>
#include <string.h>

#define FUNCTION __attribute__((noipa))

typedef double Vector __attribute__((vector_size(16)));

// Sets every caller-saved register, calls a function that touches none, and adds them up, as code built with
// -fipa-ra may.
long sum_across_call(void);
__asm__(
    ".text\n.type leaf,@function\nleaf: nopl 1(%rax,%rax); ret\n.size leaf,.-leaf\n"
    "sum_across_call: .set value, 1\n"
    ".irp register, rax,rcx,rdx,rsi,rdi,r8,r9,r10,r11\n mov $value,%\\register\n .set value, value*3\n "
    ".endr\n"
    "movq %r11,%xmm15; call leaf\n"
    ".irp register, rcx,rdx,rsi,rdi,r8,r9,r10,r11\n add %\\register,%rax\n .endr\n"
    "movq %xmm15,%rcx; add %rcx,%rax; ret");

FUNCTION long many_arguments(long a, long b, long c, long d, long e, long f, long g, long h, double i) {
  return a + 2 * b + 3 * c + 4 * d + 5 * e + 6 * f + 7 * g + 8 * h + (long)i;
}
FUNCTION long double extended(long double x) { return x / 3; }
FUNCTION Vector vectors(Vector a, Vector b) { return a * b; }
FUNCTION void keeps_errno(void) { __asm__ volatile("nopl 1(%rax,%rax)"); }

FUNCTION void inner(void) {
  void* frames[32];
  const int count = backtrace(frames, 32);
  char** names = backtrace_symbols(frames, count);
  for (int i = 0; i < count; ++i) printf("%.*s\n", (int)strcspn(names[i], "["), names[i]);
}
FUNCTION void outer(void) { inner(); }

int main(void) {
  // Often enough to pass through the probes' slow paths too.
  const long first = sum_across_call();
  int same = 0;
  for (int i = 0; i < 40000; ++i) same += sum_across_call() == first;
  printf("%ld %d\n", first, same);
  printf("%ld\n", many_arguments(1, 2, 3, 4, 5, 6, 7, 8, 9.5));
  printf("%.20Lf\n", extended(1));
  printf("%f\n", vectors((Vector){1, 2}, (Vector){3, 4})[1]);
  errno = EDOM;
  keeps_errno();
  printf("%d\n", errno);
  outer();
}
