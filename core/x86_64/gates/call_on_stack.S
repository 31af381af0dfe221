/* void call_on_stack(void (*work)(void*), void* argument, void* top) */
        .text
        .globl  call_on_stack
        .hidden call_on_stack
        .type   call_on_stack, @function
call_on_stack:
        .cfi_startproc
        push    %rbp
        .cfi_adjust_cfa_offset 8
        .cfi_rel_offset rbp, 0
        mov     %rsp, %rbp
        .cfi_def_cfa_register rbp
        mov     %rdx, %rsp
        xchg    %rdi, %rsi
        call    *%rsi
        leave
        .cfi_def_cfa rsp, 8
        ret
        .cfi_endproc
        .size   call_on_stack, . - call_on_stack

        .section .note.GNU-stack, "", @progbits
