// longjmp in its variants, out of libc and off an alternate signal stack, and contexts with their own lanes.
// = options --native c_jumps:* --native libc.so*:*
// = flags -fno-optimize-sibling-calls -D_FORTIFY_SOURCE=2
// : main
// :   search
// :     bsearch (unwound)
// :       give_up (unwound)
// :     mark
// :   fault
// :     touch (unwound)
// :       on_fault (unwound)
// :     mark
// :   builtin_jump
// :     builtin_leave (unwound)
// :     mark
// :   take_turns
// :   mark
// : ---
// : player
// :   pass *2
// :   mark
// : ---
// : player (open)
// :   pass
// :   pass (open)
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <ucontext.h>

#define FUNCTION __attribute__((noipa))

enum { STACK_SIZE = 128 << 10 };
static sigjmp_buf landing;
static void* builtin_landing[5];
static ucontext_t referee, players[2];

FUNCTION void mark(void) { puts("mark"); }

FUNCTION int give_up(const void* key, const void* item) { siglongjmp(landing, key != item); }
FUNCTION void search(void) {
  __typeof__(bsearch)* volatile real_bsearch = bsearch;
  if (!sigsetjmp(landing, 0)) puts(real_bsearch("a", "b", 1, 1, give_up));
  mark();
}

FUNCTION void on_fault(int number) { siglongjmp(landing, number); }
FUNCTION int touch(const int* address) { return *address + 1000; }
FUNCTION void fault(char* stack) {
  sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = STACK_SIZE}, NULL);
  sigaction(SIGSEGV, &(struct sigaction){.sa_handler = on_fault, .sa_flags = SA_ONSTACK}, NULL);
  if (!sigsetjmp(landing, 1)) touch(NULL);
  mark();
}

FUNCTION void builtin_leave(void) { __builtin_longjmp(builtin_landing, 1); }
FUNCTION void builtin_jump(void) {
  if (!__builtin_setjmp(builtin_landing)) builtin_leave();
  mark();
}

FUNCTION void pass(int who) { swapcontext(&players[who], &referee); }
FUNCTION void player(int who) {
  pass(who);
  pass(who);
  mark();
}
FUNCTION void take_turns(void) {
  for (volatile int who = 0; who < 2; ++who) {
    getcontext(&players[who]);
    players[who].uc_stack = (stack_t){.ss_sp = malloc(STACK_SIZE), .ss_size = STACK_SIZE};
    players[who].uc_link = &referee;
    makecontext(&players[who], (void (*)(void))player, 1, who);
  }
  for (volatile int turn = 0; turn < 5; ++turn) swapcontext(&referee, &players[turn % 2]);
}

int main(void) {
  char stack_above[STACK_SIZE];
  search();
  fault(stack_above);
  builtin_jump();
  take_turns();
  mark();
}
