/* What to copy from the target's memory at a system call. Shared by the kernel programs (C), the agent and
 * the tracer, so that both sources of system calls capture the same things. */
#pragma once

#include <linux/types.h>

enum {
  SYSCALL_RULE_COUNT = 512,
  SYSCALL_32_BIT = 0x1000, /* Added to the number of a call made through the 32-bit interface. */
  CAPTURES_PER_CALL = 2,
  CAPTURE_MAX_SIZE = 4096,
  STACK_COPY_PAGES = 32,
  STACK_REGISTER_COUNT = 8,
};

enum capture_shape {
  CAPTURE_NOTHING,
  CAPTURE_STRING,
  CAPTURE_FIXED,
  CAPTURE_SIZED,          /* as many units as the next argument says */
  CAPTURE_SIZED_INDIRECT, /* as many bytes as the int that the next argument points to */
  CAPTURE_RESULT,         /* as many units as the call returns */
  CAPTURE_VECTOR,         /* the first buffer of an array of iovecs */
  CAPTURE_MESSAGE,        /* the first buffer of a msghdr */
  CAPTURE_AVAILABLE,      /* as much as can be read */
};

struct capture_rule {
  __u8 shape;
  __u8 argument;
  __u8 unit;
  __u8 at_return; /* The kernel fills it in, so it is read after a call that succeeded. */
  __u16 most;     /* Bytes. */
};

struct syscall_rule {
  __u8 argument_count;
  __u8 copy_stack;
  struct capture_rule captures[CAPTURES_PER_CALL];
};

/* A record's captures are a sequence of these, each followed by `size` bytes. */
struct capture_header {
  __u8 argument;
  __u8 readable;
  __u16 size;
};

struct capture_span {
  __u64 address;
  __u64 size;
};

/* glibc keeps a thread's control block just above its stack, and other mappings may follow with no gap. */
static inline __u64 stack_limit(__u64 stack_pointer, __u64 thread_pointer) {
  return thread_pointer > stack_pointer ? thread_pointer : ~0ULL;
}

/* Where a capture lies, given its argument and the next one. `read` must leave zeros where it fails. */
static inline __attribute__((always_inline)) struct capture_span locate_capture(
    struct capture_rule rule, __u64 argument, __u64 next, __u64 result, void (*read)(void*, __u32, __u64)) {
  struct capture_span span = {argument, rule.most};
  __u32 length = 0;
  if (rule.shape == CAPTURE_SIZED) span.size = (__u64)(__u32)next * rule.unit;
  if (rule.shape == CAPTURE_RESULT) span.size = result * rule.unit;
  if (rule.shape == CAPTURE_SIZED_INDIRECT) {
    read(&length, sizeof length, next);
    span.size = length;
  }
  if (rule.shape == CAPTURE_MESSAGE) read(&argument, sizeof argument, argument + 16 /* msg_iov */);
  if (rule.shape == CAPTURE_MESSAGE || rule.shape == CAPTURE_VECTOR) {
    read(&span, sizeof span, argument);
    if (rule.at_return && span.size > result) span.size = result;
  }
  if (span.size > rule.most) span.size = rule.most;
  return span;
}
