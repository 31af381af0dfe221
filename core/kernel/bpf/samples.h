// SPDX-License-Identifier: MIT OR GPL-2.0
//
// A sample, taken when a traced thread has used another interval of CPU time.
#pragma once

#include "lifecycle.h"
#include "waits.h"

const volatile __u8 sample_stacks;

SEC("perf_event")
int on_sample(struct bpf_perf_event_data* sample) {
  struct task_struct* task = bpf_get_current_task_btf();
  struct traced_task* state = traced(task);
  if (!state) state = state_of(task) ? 0 : take_on_running_thread(task);
  // The agent's own work is not the program's.
  struct bare_event event = {};
  if (!state || !stamp(state, &event.head, KERNEL_SAMPLE)) return 0;
  if (!has_room()) {
    ++state->lost;
    return 0;
  }
  const __u64 place = sample->regs.ip;
  const int in_kernel = (__s64)place < 0;
  event.words[0] = sample->sample_period;
  event.words[1] = in_kernel ? place : 0;
  event.words[2] = in_kernel ? 0 : place;
  if (sample_stacks) send_stack(state, &event.head, KERNEL_INTERRUPTED);
  if (!send_with_kernel_stack(sample, state, &event, 3, 64)) ++state->lost;
  return 0;
}
