/* What the kernel programs send to the collector, and how the agent speaks to them. C, shared with BPF. */
#pragma once

#include <linux/types.h>

/* A system call is the agent's own, and is not reported, when r12 holds its return address xor this. A signal
 * handler inherits registers but not the address, so it cannot pass for the agent. */
#define OWN_SYSCALL_MARK 0x5354524154524143ULL

#define UNKNOWN_POSITION (~0ULL)
#define SAME_POSITION (~0ULL - 1) /* The thread has not run since its last event. */

enum kernel_event_type {
  KERNEL_SYSCALL_ENTRY,  /* words: stack pointer, arguments */
  KERNEL_SYSCALL_RETURN, /* words: result */
  /* The agent's own wait4(its thread id, slot address, WNOHANG, cookie, slot number) says which ring is the
   * thread's. That call has a tracepoint to itself, so hearing it slows no other. words: slot number */
  KERNEL_ANNOUNCE,
  KERNEL_FORK,   /* words: the child's task, pid, tid, and tid in the first pid namespace */
  KERNEL_EXEC,   /* words: entry point, tid in the first pid namespace. One capture: the arguments */
  KERNEL_EXIT,   /* words: wait status */
  KERNEL_UPROBE, /* number: the uprobe's cookie. words: stack pointer, six arguments */
  KERNEL_ASLEEP, /* One capture: the kernel's stack */
  KERNEL_PREEMPTED,
  KERNEL_WAITING_FOR_TRACER,
  KERNEL_AWAKE,
  KERNEL_MAJOR_FAULT,  /* words: address */
  KERNEL_SIGNAL,       /* words: number, sender's pid or 0, faulting address or 0 */
  KERNEL_REGISTERS,    /* words: see StackChange::registers */
  KERNEL_STACK_PAGE,   /* words: address. One capture: the page */
  KERNEL_FOUND_THREAD, /* As KERNEL_FORK, for a thread that was running already */
  KERNEL_INTERRUPTED,  /* As KERNEL_REGISTERS, for the wait, signal or sample that follows */
  KERNEL_SAMPLE,       /* words: see Mark::sample. One capture: the kernel's stack */
  KERNEL_PROCESSOR,    /* words: see Mark::processor */
  /* number: the probe's id. words: how many arguments, the mask of unreadable ones. One capture: room for 13
   * words, and then the strings' captures */
  KERNEL_USDT,
};

/* Followed by `word_count` words. If it has captures, the words are padded to KERNEL_MAX_WORDS, and those
 * follow. */
struct kernel_event {
  __u64 time;     /* CLOCK_MONOTONIC */
  __u64 position; /* The head of the thread's ring when the event fired. */
  __u32 task;     /* Numbered by the kernel programs; never reused. */
  __u32 lost;     /* Events of this task that were dropped just before this one. */
  __u32 number;
  __u16 type;
  __u8 word_count;
  __u8 capture_count;
};

enum { KERNEL_BUFFER_SIZE = 8 << 20, KERNEL_LONGEST_EVENT = 32 << 10, KERNEL_MAX_WORDS = 8, FIRST_TASK = 1 };

/* Kept for each traced task. Having one is what makes a task traced. */
struct traced_task {
  __u64 slot_address;
  __u32 task;
  __u32 lost;
  __u32 namespace_level; /* 1 + the level of the tracer's pid namespace; 0 until the first exec. */
  __u32 global_id;       /* In the first pid namespace; set only until the first exec. */
  __u32 sender;          /* Of the last signal sent to it, which is `sent_signal`. */
  __u16 number;
  __u8 sent_signal;
  __u8 in_syscall; /* The entry was reported, so the return will be. */
  __u8 reread;     /* A capture failed at entry, as it does on a page not yet touched. */
  __u8 waiting;    /* Leaving the CPU was reported, so coming back will be. */
};
