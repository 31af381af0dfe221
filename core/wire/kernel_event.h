/* What the kernel programs send to the collector, and how the agent speaks to them. C, shared with BPF. */
#pragma once

#include <linux/types.h>

/* A system call is the agent's own, and is not reported, when r12 holds its return address xor this. A
 * signal handler inherits registers but not the address, so it cannot pass for the agent. */
#define OWN_SYSCALL_MARK 0x5354524154524143ULL

/* The agent's own getpid(cookie, slot number, slot address) tells the kernel which ring is the thread's. */
#define ANNOUNCE_SYSCALL 39

#define UNKNOWN_POSITION (~0ULL)

enum kernel_event_type {
  KERNEL_SYSCALL_ENTRY,  /* words: stack pointer, arguments */
  KERNEL_SYSCALL_RETURN, /* words: result */
  KERNEL_ANNOUNCE,       /* words: slot */
  KERNEL_FORK,           /* words: the child's task, pid and tid */
  KERNEL_EXEC,           /* one capture: the arguments */
  KERNEL_EXIT,
  KERNEL_UPROBE, /* number: the uprobe's cookie. words: stack pointer, six arguments */
};

/* Followed by `word_count` words. If `capture_room` is not 0, the words are padded to KERNEL_MAX_WORDS and
 * followed by CAPTURES_PER_CALL areas, each a capture_header and `capture_room` bytes. */
struct kernel_event {
  __u64 time;     /* CLOCK_MONOTONIC */
  __u64 position; /* The head of the thread's ring when the event fired. */
  __u32 task;     /* Numbered by the kernel programs; never reused. */
  __u32 lost;     /* Events of this task that were dropped just before this one. */
  __u32 number;
  __u16 capture_room;
  __u8 type;
  __u8 word_count;
};

enum { KERNEL_BUFFER_SIZE = 8 << 20, KERNEL_MAX_WORDS = 7, NO_CAPTURE = 0xff, FIRST_TASK = 1 };

/* Kept for each traced task. Having one is what makes a task traced. */
struct traced_task {
  __u64 slot_address;
  __u32 task;
  __u32 lost;
  __u32 namespace_level; /* 1 + the level of the tracer's pid namespace; 0 until the first exec. */
  __u16 number;
  __u8 in_syscall; /* The entry was reported, so the return will be. */
  __u8 reread;     /* A capture failed at entry, as it does on a page not yet touched. */
};
