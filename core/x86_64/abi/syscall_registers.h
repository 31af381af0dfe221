/* For the kernel programs: a task's registers. */
#pragma once

/* The kernel's layout, which is part of its ABI. */
struct pt_regs {
  unsigned long r15, r14, r13, r12, bp, bx, r11, r10, r9, r8, ax, cx, dx, si, di, orig_ax, ip, cs, flags, sp,
      ss;
};

enum { SYSCALL_EXECVE = 59 };

/* The stack pointer, then the six arguments. */
static __always_inline void read_syscall_words(const struct pt_regs* regs, __u64* words) {
  words[0] = regs->sp;
  words[1] = regs->di;
  words[2] = regs->si;
  words[3] = regs->dx;
  words[4] = regs->r10;
  words[5] = regs->r8;
  words[6] = regs->r9;
}

/* The same for a function call. */
static __always_inline void read_call_words(const struct pt_regs* regs, __u64* words) {
  read_syscall_words(regs, words);
  barrier();
  words[4] = regs->cx;
}

/* In the order of machine::kUnwindingRegisters. */
static __always_inline void read_unwinding_registers(const struct pt_regs* regs, __u64* words) {
  words[0] = regs->ip;
  words[1] = regs->sp;
  words[2] = regs->bp;
  words[3] = regs->bx;
  words[4] = regs->r12;
  words[5] = regs->r13;
  words[6] = regs->r14;
  words[7] = regs->r15;
}

/* As wire/usdt.h numbers them. */
static __always_inline __u64 usdt_register(const struct pt_regs* regs, __u64 number) {
  static const __u8 places[] = {10, 11, 12, 13, 14, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0, 19, 16};
  __u64 value = 0;
  barrier_var(number);
  if (number < sizeof places)
    bpf_probe_read_kernel(&value, sizeof value, (const __u64*)regs + places[number]);
  return value;
}

static __always_inline int is_own_syscall(const struct pt_regs* regs) {
  return (regs->r12 ^ regs->ip) == OWN_SYSCALL_MARK;
}

static __always_inline int is_32_bit_syscall(unsigned thread_status) {
  const unsigned ts_compat = 2;
  return (thread_status & ts_compat) != 0;
}
