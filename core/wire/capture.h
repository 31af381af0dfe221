/* What to copy from the target's memory at a system call. Shared by the kernel programs (C), the agent and
 * the tracer, so that both sources of system calls capture the same things. */
#pragma once

#include <linux/types.h>

enum {
  SYSCALL_RULE_COUNT = 512,
  SYSCALL_32_BIT = 0x1000, /* Added to the number of a call made through the 32-bit interface. */
  CAPTURES_PER_CALL = 2,
  CAPTURE_MAX_STRING = 4096,
  CAPTURE_MAX_STRUCT = 128,
};

enum capture_shape {
  CAPTURE_NOTHING,
  CAPTURE_STRING,
  CAPTURE_FIXED,          /* `size` bytes */
  CAPTURE_SIZED,          /* as many bytes as the next argument says */
  CAPTURE_SIZED_INDIRECT, /* as many bytes as the int that the next argument points to */
};

struct capture_rule {
  __u8 shape;
  __u8 argument;
  __u8 size;
  __u8 at_return; /* The kernel fills it in, so it is read after a call that succeeded. */
};

struct syscall_rule {
  __u32 argument_count;
  struct capture_rule captures[CAPTURES_PER_CALL];
};

/* A record's captures are a sequence of these, each followed by `size` bytes. */
struct capture_header {
  __u8 argument;
  __u8 readable;
  __u16 size;
};
