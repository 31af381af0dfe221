// SPDX-License-Identifier: MIT OR GPL-2.0
//
// The fields of the kernel's structures that the programs use. libbpf finds where they lie in the running
// kernel, which takes it a millisecond for each type that an access starts from.
#pragma once

#include <linux/bpf.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#include "wire/capture.h"
#include "wire/kernel_event.h"

#include "abi/syscall_registers.h"

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
struct upid {
  int nr;
  void* ns;
};
struct pid {
  unsigned level;
  struct upid numbers[1];
};
struct mm_struct {
  unsigned long arg_start, arg_end;
};
struct signal_struct {
  int group_exit_code;
};
struct sched_entity {
  __u64 sum_exec_runtime;
};
struct task_struct {
  struct thread_info thread_info;
  unsigned __state;
  struct sched_entity se;
  int pid;
  int exit_code;
  struct mm_struct* mm;
  struct task_struct* group_leader;
  struct pid* thread_pid;
  struct signal_struct* signal;
  struct thread_struct thread;
};
#pragma clang attribute pop
