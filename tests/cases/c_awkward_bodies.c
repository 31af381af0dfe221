// Functions that are too short for a jump, that branch into their first bytes, or that start with a branch.
// = options --native c_awkward_bodies:*
// : main
// :   three_bytes
// :   two_bytes
// :   loops_to_byte_one
// :   loops_to_start
// :   counts_with_rcx
// :   starts_with_call
// :     three_bytes
// :   calls_through_register
// :     three_bytes
// :   starts_with_branch *2
// :   reads_rip_relative
// :   marked_for_cet
// :   falls_through
// :     fallen_into
// :   enters_sideways
// :   fallen_into
#include <stdio.h>

#define FUNCTION(name, body)                                                                       \
  int name(long, ...);                                                                             \
  __asm__(".text\n.globl " #name "\n.type " #name ",@function\n" #name ":\n" body "\n.size " #name \
          ",.-" #name)

// They are packed with no padding between them.
FUNCTION(three_bytes, "mov %edi,%eax; ret");
FUNCTION(two_bytes, "xchg %eax,%edi; ret");
FUNCTION(loops_to_byte_one, "push %rdi; 1: dec %edi; jnz 1b; pop %rax; ret");
FUNCTION(loops_to_start, "1: dec %edi; nopl 1(%rax,%rax); nopl 1(%rax,%rax); jnz 1b; mov $7,%eax; ret");
FUNCTION(counts_with_rcx, "jrcxz 2f; xor %eax,%eax; 1: add $3,%eax; loop 1b; 2: ret");
FUNCTION(starts_with_call, "push %rax; call three_bytes; pop %rcx; inc %eax; ret");
FUNCTION(calls_through_register, "push %rax; call *%rsi; pop %rcx; inc %eax; ret");
FUNCTION(starts_with_branch, "test %edi,%edi; jz 1f; mov $1,%eax; ret; 1: mov $2,%eax; ret");
FUNCTION(reads_rip_relative, "cmpl $42,answer(%rip); sete %al; movzbl %al,%eax; ret");
FUNCTION(marked_for_cet, "endbr64; lea 1(%rdi),%eax; ret");
FUNCTION(falls_through, "add $100,%rdi; add $100,%rdi");
FUNCTION(fallen_into, "mov %edi,%eax; .Lsideways: add $1000,%eax; ret");
FUNCTION(enters_sideways, "lea 5(%rdi),%eax; nopl 1(%rax,%rax); jmp .Lsideways");

int answer = 42;

int main(void) {
  printf("%d\n", three_bytes(1));
  printf("%d\n", two_bytes(2));
  printf("%d\n", loops_to_byte_one(3));
  printf("%d\n", loops_to_start(4));
  printf("%d\n", counts_with_rcx(0, 0, 0, 5L));
  printf("%d\n", starts_with_call(6));
  printf("%d\n", calls_through_register(7, three_bytes));
  printf("%d\n", starts_with_branch(0) + 10 * starts_with_branch(1));
  printf("%d\n", reads_rip_relative(0));
  printf("%d\n", marked_for_cet(8));
  printf("%d\n", falls_through(9));
  printf("%d\n", enters_sideways(10));
  printf("%d\n", fallen_into(11));
}
