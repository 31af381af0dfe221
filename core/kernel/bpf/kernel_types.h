// SPDX-License-Identifier: MIT OR GPL-2.0
//
// Reading the kernel's structures. The tracer finds where their fields lie; see ../kernel_layout.h.
#pragma once

#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

#include "wire/capture.h"
#include "wire/kernel_event.h"

#include "abi/kernel_fields.h"
#include "abi/syscall_registers.h"

// The verifier takes these for constants, and checks each read against the kernel's own types.
const volatile struct kernel_offsets offsets;

#define FIELD(type, object, name) (*(type*)((char*)(object) + offsets.name))

struct task_struct;

// One of a task's ids, of which it has one in each pid namespace down to its own.
struct upid {
  int number;
  void* pid_namespace;
};

static __always_inline struct task_struct* leader_of(struct task_struct* task) {
  return FIELD(struct task_struct*, task, leader);
}

// 0 in the first pid namespace.
static __always_inline __u32 namespace_level_of(struct task_struct* task) {
  return FIELD(__u32, FIELD(void*, task, ids), id_level);
}
