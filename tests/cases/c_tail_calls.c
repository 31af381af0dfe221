// Functions that leave by a jump still return, and a callee is drawn under its tail caller. Past a chain of
// eight, each caller is replaced.
// = options --native c_tail_calls:* --native libc.so*:memset --native libc.so*:memmove --native libc.so*:time
// = flags -fno-builtin -fno-plt
// : main
// :   dispatch
// :     square
// :   blank
// :   clock_reading
// :   chosen
// :   even
// :     odd
// :       even
// :         odd
// :           even
// :             odd
// :               even
// :                 odd (replaced)
// :                 even (replaced)
// :                 odd
// = path native:blank > native:memset
// = path native:main > native:memmove
// = path native:clock_reading > native:time
#include <stdio.h>
#include <string.h>
#include <time.h>

#define FUNCTION __attribute__((noipa))

FUNCTION int square(int n) { return n * n; }
FUNCTION int dispatch(int which, int n) {
  switch (which) {
    case 0: return n + 3;
    case 1: return n * 11;
    case 2: return square(n);
    case 3: return n / 7;
    case 4: return n << 4;
    case 5: return ~n;
    default: return 0;
  }
}
FUNCTION void* blank(char* text) { return memset(text, '-', 5); }
FUNCTION time_t clock_reading(void) { return time(NULL); }

FUNCTION static int implementation(int n) { return n + 1; }
static int (*choose(void))(int) { return implementation; }
int chosen(int) __attribute__((ifunc("choose")));

int odd(int n);
FUNCTION int even(int n) { return n == 0 ? 1 : odd(n - 1); }
FUNCTION int odd(int n) { return n == 0 ? 0 : even(n - 1); }

int main(void) {
  char text[8] = "";
  printf("%d\n", dispatch(2, 9));
  printf("%s\n", (char*)memmove(text + 1, blank(text), 5));
  printf("%d\n", clock_reading() > 0);
  printf("%d\n", chosen(1));
  printf("%d\n", even(9));
}
