// SPDX-License-Identifier: MIT OR GPL-2.0
//
// The kernel programs. They report on the tasks that have a `traced_task`, and look at no other. The tracer
// gives one to the process it launches; children inherit.
#include "lifecycle.h"
#include "samples.h"
#include "syscalls.h"
#include "uprobe.h"
#include "usdt.h"
#include "waits.h"

char licence[] SEC("license") = "Dual MIT/GPL";

char symbol[128];

// Run by the tracer. Reading all of /proc/kallsyms would take longer than the rest of its start-up.
SEC("raw_tp")
int name_address(struct bpf_raw_tracepoint_args* context) {
  const __u64 address = context->args[0];
  static const char format[] = "%ps";
  bpf_snprintf(symbol, sizeof symbol, format, (__u64*)&address, sizeof address);
  return 0;
}

// Run by the tracer, which has no other way to learn how deep its own pid namespace lies.
SEC("raw_tp")
int own_namespace_level(void* context) { return namespace_level_of(bpf_get_current_task_btf()); }
