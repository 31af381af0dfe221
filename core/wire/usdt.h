/* How to read a USDT probe's arguments as it fires. Shared by the kernel programs (C), the agent and the
 * tracer, so that a jump and a uprobe report the same.
 *
 * A hit is a native_point record. Its words are the arguments and then, if any could not be read, a mask of
 * those. Its bytes are captures (see capture.h) of the strings. */
#pragma once

#include <linux/types.h>

enum {
  USDT_MAX_ARGUMENTS = 12,
  USDT_STRING_BYTES = 8192, /* Shared equally by a hit's strings, none of which has more than half. */

  /* Registers 0 to 14 are in the order of agent::AllRegisters. */
  USDT_STACK_POINTER = 15,
  USDT_SITE_ADDRESS = 16,
  USDT_NO_REGISTER = 17,
};

enum usdt_form {
  USDT_UNKNOWN,
  USDT_VALUE,       /* base + displacement */
  USDT_MEMORY,      /* at base + index * scale + displacement */
  USDT_SAFE_MEMORY, /* the same, and known to be readable */
};

enum usdt_string {
  USDT_NOT_A_STRING,
  USDT_STRING,
  USDT_SAFE_STRING,
  USDT_BLOCK, /* As much as a string could be, or as can be read. */
};

struct usdt_operand {
  __s64 displacement;
  __u8 form;
  __u8 base;
  __u8 index;
  __u8 scale;
  __u8 shift; /* 8 for a register such as %ah. */
  __u8 size;  /* 1, 2, 4 or 8 bytes. */
  __u8 is_signed;
  __u8 string;
};

struct usdt_site {
  __s64 semaphore; /* Its distance from the site, or 0. */
  __u64 lead; /* How far past the site a jump is placed. It leaves the first nop for other tracers, if it can.
               */
  __u32 function; /* Its id among the native functions. */
  __u8 argument_count;
  __u8 string_count;
  __u16 string_room; /* For each, with its NUL. */
  struct usdt_operand operands[USDT_MAX_ARGUMENTS];
};

static inline __u16 usdt_string_room(__u32 string_count) {
  return USDT_STRING_BYTES / (string_count < 2 ? 2 : string_count);
}

/* An operand's value, from the bits of its register or memory. */
static inline __attribute__((always_inline)) __u64 usdt_extend(const struct usdt_operand* operand,
                                                               __u64 bits) {
  const __u32 spare = (64 - 8 * operand->size) & 63;
  bits = bits >> (operand->shift & 63) << spare;
  return operand->is_signed ? (__u64)((__s64)bits >> spare) : bits >> spare;
}
