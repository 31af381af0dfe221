/* The gates through which patched code enters the agent, and the return stubs.
 *
 * Every gate preserves all general registers, and nothing behind a gate touches a vector register.
 *
 * Returns need no shadow stack. Each distinct return address R owns one stub. The entry gate pops R and
 * jumps to that stub, which calls the function's relocated body, so the stack is laid out as it would be
 * untraced. When the body returns, the stub pushes R again and leaves through the exit gate. A stub holds no
 * state but R, so longjmp, fibers and functions that return twice cannot put it out of step.
 *
 * Writes to the ring are restartable sequences: if a signal or the scheduler interrupts one before its last
 * store moves the head, the kernel sends the thread back to its start. */
#include "gates/layout.h"

        .macro  function name
        .globl  \name
        .hidden \name
        .type   \name, @function
        .p2align 4
\name:  .cfi_startproc
        .endm

        .macro  end_function name
        .cfi_endproc
        .size   \name, . - \name
        .endm

        .macro  save registers:vararg
        .irp    register, \registers
        push    %\register
        .cfi_adjust_cfa_offset 8
        .endr
        .endm

        .macro  restore registers:vararg
        .irp    register, \registers
        pop     %\register
        .cfi_adjust_cfa_offset -8
        .endr
        .endm

/* Opens a write. Leaves the record's address in rcx, the head's value in rdx and its address in r11, and
 * stores the time. Clobbers rax. Goes to `slow` if the fast path is closed. */
        .macro  open_record name, slow
.Lretry_\name:
        lea     .Lsequence_\name(%rip), %rax
        mov     restart_pointer_offset(%rip), %rcx
        mov     thread_writer@gottpoff(%rip), %rdx
        mov     %rax, %fs:(%rcx)
.Lstart_\name:
        mov     %fs:(%rdx), %rcx
        cmpl    $0, WRITER_EPOCH(%rcx)
        je      \slow
        rdtsc
        inc     %edx
        cmp     WRITER_EPOCH(%rcx), %edx
        jne     \slow
        mov     WRITER_HEAD(%rcx), %r11
        mov     (%r11), %rdx
        cmp     WRITER_LIMIT(%rcx), %rdx
        jae     \slow
        and     WRITER_MASK(%rcx), %rdx
        mov     WRITER_RING(%rcx), %rcx
        add     %rdx, %rcx
        prefetchw 1024(%rcx)            /* the collector's core has held these lines since the last lap */
        mov     (%r11), %rdx
        mov     %eax, 4(%rcx)
        .endm

/* Commits the record; rdx is the new head. */
        .macro  commit_record name
        mov     %rdx, (%r11)
.Lend_\name:
        .pushsection .data.rel.ro, "aw"
        .p2align 5
.Lsequence_\name:
        .long   0, 0
        .quad   .Lstart_\name, .Lend_\name - .Lstart_\name, .Labort_\name
        .popsection
        .endm

/* Where the kernel sends an interrupted write. The stack must be as it was at open_record. */
        .macro  restart_point name
        .byte   0x0f, 0xb9, 0x3d        /* makes the signature part of an undefined instruction */
        .long   RESTART_SIGNATURE
.Labort_\name:
        jmp     .Lretry_\name
        .endm

/* Calls handler(Registers*, the stack as it is now). */
        .macro  call_handler handler
        save    r11, r10, r9, r8, rdi, rsi, rdx, rcx, rax
        mov     %rsp, %rdi
        lea     72(%rsp), %rsi
        save    rbp
        .cfi_rel_offset rbp, 0
        mov     %rsp, %rbp
        .cfi_def_cfa_register rbp
        and     $-16, %rsp
        call    \handler
        mov     %rbp, %rsp
        .cfi_def_cfa_register rsp
        restore rbp
        .cfi_restore rbp
        restore rax, rcx, rdx, rsi, rdi, r8, r9, r10, r11
        .endm

        .text

function append_header
        open_record header, append_slowly
        mov     %edi, (%rcx)
        add     $8, %rdx
        commit_record header
        ret
        restart_point header
end_function append_header

function append_words
        mov     %edi, %r8d
        shr     $5, %r8d
        and     $15, %r8d
        open_record words, append_slowly
        mov     %edi, (%rcx)
        xor     %r9d, %r9d
        jmp     2f
1:      mov     (%rsi,%r9,8), %rax
        inc     %r9d
        mov     %rax, (%rcx,%r9,8)
2:      cmp     %r8d, %r9d
        jb      1b
        lea     8(%rdx,%r8,8), %rdx
        commit_record words
        ret
        restart_point words
end_function append_words

function try_append
        mov     %rdx, %r8
        open_record long, 2f
        mov     %edi, (%rcx)
        xor     %r9d, %r9d
1:      mov     (%rsi,%r9,8), %rax
        inc     %r9d
        mov     %rax, (%rcx,%r9,8)
        cmp     %r8d, %r9d
        jb      1b
        lea     8(%rdx,%r8,8), %rdx
        commit_record long
        mov     $1, %eax
        ret
2:      xor     %eax, %eax
        ret
        restart_point long
end_function try_append

function read_unwinding_registers
        mov     (%rsp), %rax
        lea     8(%rsp), %rcx
        .irp    register, rax, rcx, rbp, rbx, r12, r13, r14, r15
        mov     %\register, (%rdi)
        add     $8, %rdi
        .endr
        ret
end_function read_unwinding_registers

#define VECTOR_STATE 0xe7       /* x87, SSE, AVX and AVX-512 */
#define VECTOR_STATE_SIZE 2688
#define XSAVE_HEADER 512

function call_keeping_vector_registers
        save    rbp
        .cfi_rel_offset rbp, 0
        mov     %rsp, %rbp
        .cfi_def_cfa_register rbp
        sub     $VECTOR_STATE_SIZE, %rsp
        and     $-64, %rsp
        .irp    offset, 0, 8, 16, 24, 32, 40, 48, 56
        movq    $0, XSAVE_HEADER + \offset(%rsp)
        .endr
        mov     $VECTOR_STATE, %eax
        xor     %edx, %edx
        xsave64 (%rsp)
        xchg    %rdi, %rsi
        call    *%rsi
        mov     $VECTOR_STATE, %eax
        xor     %edx, %edx
        xrstor64 (%rsp)
        leave
        .cfi_def_cfa rsp, 8
        ret
end_function call_keeping_vector_registers

/* The stack holds a CallFrame: header, body, R. */
function gate_entry
        .cfi_def_cfa_offset 24
        save    r11, rdx, rcx, rax, r10
        mov     56(%rsp), %rdx
        imul    $STUB_HASH_FACTOR, %edx, %eax
        shr     $STUB_HASH_SHIFT, %eax
        lea     stub_index(%rip), %rcx
        movzwl  (%rcx,%rax,2), %r10d
        shl     $4, %r10d
        lea     stub_origins(%rip), %rcx
        cmp     (%rcx,%r10), %rdx
        jne     .Lslow_entry
        open_record entry, .Lslow_entry
        /* The return slot's address, with kTailCall set if R is itself a stub. */
        lea     stub_origins(%rip), %rax
        cmpq    $1, 8(%rax,%r10)
        lea     57(%rsp), %rax
        sbb     $0, %rax
        mov     %rax, 8(%rcx)
        /* All six arguments are stored; the header says how many count. */
        mov     %rdi, 16(%rcx)
        mov     %rsi, 24(%rcx)
        mov     24(%rsp), %rax
        mov     %rax, 32(%rcx)
        mov     16(%rsp), %rax
        mov     %rax, 40(%rcx)
        mov     %r8, 48(%rcx)
        mov     %r9, 56(%rcx)
        mov     40(%rsp), %eax
        mov     %eax, (%rcx)
        shr     $2, %eax
        and     $0x78, %eax
        lea     8(%rdx,%rax), %rdx
        commit_record entry
        lea     stubs(%rip), %rax
        add     %r10, %rax
        mov     %rax, 40(%rsp)
        .cfi_remember_state
        restore r10, rax, rcx, rdx, r11
.Lto_stub:
        /* The frame is now in the red zone, which signals leave alone. */
        add     $24, %rsp
        .cfi_def_cfa_offset 0
        jmp     *-24(%rsp)
        .cfi_restore_state
        restart_point entry
.Lslow_entry:
        restore r10, rax, rcx, rdx, r11
        call_handler on_call
        cmpq    $0, (%rsp)
        jne     .Lto_stub
        /* No stub: the call runs unprobed. */
        add     $16, %rsp
        .cfi_def_cfa_offset 8
        jmp     *-8(%rsp)
end_function gate_entry

/* Stands for a `ret`: R is on top of the stack. */
function gate_exit
        save    r11, rdx, rcx, rax
        open_record exit, .Lslow_exit
        lea     32(%rsp), %rax
        shl     $6, %eax                /* slot_tag() << kIdShift */
        or      $NATIVE_RETURN_HEADER, %eax
        mov     %eax, (%rcx)
        mov     (%rsp), %rax
        mov     %rax, 8(%rcx)
        add     $16, %rdx
        commit_record exit
        .cfi_remember_state
        restore rax, rcx, rdx, r11
        ret
        .cfi_restore_state
        restart_point exit
.Lslow_exit:
        restore rax, rcx, rdx, r11
        call_handler on_return
        ret
end_function gate_exit

/* The stack holds a HookFrame, less its flags. To an unwinder the original code seems to have called here. */
        .macro  hook_frame
        .cfi_def_cfa_offset 152
        .cfi_offset rip, -136
        .endm

function gate_hook
        hook_frame
        pushfq
        .cfi_adjust_cfa_offset 8
        cld
        cmpb    $USDT_HOOK, 16(%rsp)
        je      2f
        call_handler on_hook
        .cfi_remember_state
1:      popfq
        .cfi_adjust_cfa_offset -8
        ret
        .cfi_restore_state
2:      save    r15, r14, r13, r12, rbp, rbx    /* with those that follow, an AllRegisters */
        call_handler on_usdt
        add     $48, %rsp
        .cfi_adjust_cfa_offset -48
        jmp     1b
end_function gate_hook

/* Put in place of a HookFrame's trampoline, this returns from the hooked function without running it. */
function skip_hooked_function
        .cfi_def_cfa_offset 152
        lea     144(%rsp), %rsp
        .cfi_def_cfa_offset 8
        ret
end_function skip_hooked_function

function gate_syscall
        hook_frame
        save    rax
        call_handler on_hook
        add     $8, %rsp
        .cfi_adjust_cfa_offset -8
        ret
end_function gate_syscall

/* One unwinding rule covers all stubs, so exceptions, cancellation and backtrace() pass through them. The
 * personality routine reports each frame that an exception skips.
 *
 * libgcc tells frames apart by their CFA, and a stub takes no stack. So a stub's CFA is made up: 8 above the
 * caller's stack pointer, less its place in a chain of tail calls. The stack pointer has a rule of its own. */

/* The caller's stack pointer: rsp, plus 8 once the stub has pushed R.
 * DW_OP_breg7 0; DW_OP_breg16 0; lit15; and; lit10; ge; lit3; shl; plus */
#define CALLER_SP 0x77, 0, 0x80, 0, 0x3f, 0x1a, 0x3a, 0x2a, 0x33, 0x24, 0x22
/* The stub's StubOrigin, which lies after the code, from the displacement of its push. deref_size
 * would crash libdw.
 * DW_OP_breg16 0; const1s -16; and; dup; plus_uconst 2; deref; const1u 32; shr; plus; plus_uconst 10 */
#define ORIGIN 0x80, 0, 0x09, 0xf0, 0x1a, 0x12, 0x23, 2, 0x06, 0x08, 32, 0x25, 0x22, 0x23, 10

function stubs
        .cfi_personality 0x1b, on_unwind
        /* DW_CFA_def_cfa_expression: CALLER_SP; plus_uconst 8; ORIGIN; plus_uconst 8; deref; minus */
        .cfi_escape 0x0f, 32, CALLER_SP, 0x23, 8, ORIGIN, 0x23, 8, 0x06, 0x1c
        .cfi_escape 0x16, 7, 11, CALLER_SP      /* DW_CFA_val_expression rsp */
        .cfi_escape 0x10, 16, 15, ORIGIN        /* DW_CFA_expression rip */
        .set    .Lorigin, 0
        .rept   STUB_COUNT
        call    *-16(%rsp)
        push    stub_origins + .Lorigin(%rip)
        .byte   0xe9                            /* jmp, always in its five-byte form */
        .long   gate_exit - . - 4
        int3
        .set    .Lorigin, .Lorigin + STUB_SIZE
        .endr
end_function stubs

        .section .note.GNU-stack, "", @progbits
