/* The fields of the kernel's structures that the kernel programs read. C, shared with BPF. */
#pragma once

#include <linux/types.h>

/* Each is given a name, and then its structure and its path there. */
#define KERNEL_FIELDS(FIELD)                              \
  FIELD(task_id, "task_struct.pid")                       \
  FIELD(task_state, "task_struct.__state")                \
  FIELD(cpu_time, "task_struct.se.sum_exec_runtime")      \
  FIELD(exit_code, "task_struct.exit_code")               \
  FIELD(leader, "task_struct.group_leader")               \
  FIELD(ids, "task_struct.thread_pid")                    \
  FIELD(id_level, "pid.level")                            \
  FIELD(id_numbers, "pid.numbers")                        \
  FIELD(memory, "task_struct.mm")                         \
  FIELD(arguments_start, "mm_struct.arg_start")           \
  FIELD(arguments_end, "mm_struct.arg_end")               \
  FIELD(signals, "task_struct.signal")                    \
  FIELD(group_exit_code, "signal_struct.group_exit_code") \
  FIELD(thread_status, "task_struct.thread_info.status")  \
  FIELD(thread_pointer, "task_struct.thread.fsbase")

/* Where each lies in the running kernel. */
struct kernel_offsets {
#define DECLARE_OFFSET(name, path) __u16 name;
  KERNEL_FIELDS(DECLARE_OFFSET)
#undef DECLARE_OFFSET
};
