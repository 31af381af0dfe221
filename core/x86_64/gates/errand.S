/* The agent's entry point, for errands (see wire/errand.h). The stack holds a signal frame with the thread's
 * own state, which it needs only if the tracer has died on the way. */
#include <asm/unistd.h>

        .text
        .globl  errand_entry
        .hidden errand_entry
        .type   errand_entry, @function
errand_entry:
        .cfi_startproc
        .cfi_undefined rip
        pop     %rax
        call    on_errand
        mov     $__NR_rt_sigreturn, %eax
        syscall
        .cfi_endproc
        .size   errand_entry, . - errand_entry

        .section .note.GNU-stack, "", @progbits
