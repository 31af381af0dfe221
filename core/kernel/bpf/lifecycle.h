// SPDX-License-Identifier: MIT OR GPL-2.0
//
// Keeping track of the tree: forks, execs, exits, and which ring is whose.
#pragma once

#include "events.h"

const volatile __u64 cookie;
const volatile __u8 running_threads;
__u32 last_task = FIRST_TASK;

// Starts tracing `child`, and completes and sends `event`, which is its parent's.
static __always_inline struct traced_task* take_on(struct task_struct* child, struct traced_task* parent,
                                                   struct bare_event* event) {
  struct traced_task* born = bpf_task_storage_get(&tasks, child, 0, BPF_LOCAL_STORAGE_GET_F_CREATE);
  if (!born) {
    ++parent->lost;
    return 0;
  }
  event->words[0] = __sync_fetch_and_add(&last_task, 1) + 1;
  event->words[1] = visible_id(leader_of(child), parent);
  event->words[2] = visible_id(child, parent);
  event->words[3] = FIELD(int, child, task_id);
  // A new process returns from its parent's call; a new thread starts afresh.
  *born = (struct traced_task){.task = event->words[0],
                               .namespace_level = parent->namespace_level,
                               .number = parent->number,
                               .in_syscall = parent->in_syscall && event->words[1] == event->words[2]};
  if (!send(parent, event, 4)) ++parent->lost;
  return born;
}

// The threads that a running process had already are taken on as they make their next system call.
static __always_inline struct traced_task* take_on_running_thread(struct task_struct* task) {
  struct traced_task* leader = running_threads ? state_of(leader_of(task)) : 0;
  if (!leader) return 0;
  struct bare_event event = {};
  stamp_at(leader, &event.head, KERNEL_FOUND_THREAD, SAME_POSITION);
  return take_on(task, leader, &event);
}

LEAN_AND_FULL("typed/sched_process_wait", on_announce, __u64*) {
  struct task_struct* task = bpf_get_current_task_btf();
  struct traced_task* state = traced(task);
  if (full && !state) state = take_on_running_thread(task);
  if (!state) return 0;
  const struct pt_regs* regs = (void*)bpf_task_pt_regs(task);
  struct bare_event event;
  read_syscall_words(regs, event.words);
  if (!is_own_syscall(regs) || event.words[4] != cookie) return 0;
  state->slot_address = event.words[2];
  stamp_at(state, &event.head, KERNEL_ANNOUNCE, SAME_POSITION);
  event.words[0] = event.words[5];
  send(state, &event, 1);
  return 0;
}

SEC("typed/sched_process_fork")
int on_fork(__u64* context) {
  struct traced_task* state = traced((void*)context[0]);
  if (!state) return 0;
  struct bare_event event = {};
  stamp(state, &event.head, KERNEL_FORK);
  take_on((void*)context[1], state, &event);
  return 0;
}

SEC("typed/sched_process_exec")
int on_exec(__u64* context) {
  struct task_struct* task = (void*)context[0];
  struct traced_task* state = state_of(task);
  if (!state) return 0;
  begin_tracing(task, state);
  state->slot_address = 0;
  state->in_syscall = 0;  // This event stands for the return.
  struct bare_event event = {
      .words = {((struct pt_regs*)bpf_task_pt_regs(task))->ip, FIELD(int, task, task_id)}};
  stamp_at(state, &event.head, KERNEL_EXEC, SAME_POSITION);
  const void* memory = FIELD(void*, task, memory);
  const __u64 start = FIELD(__u64, memory, arguments_start);
  if (!send_with_memory(state, &event, 2, start, FIELD(__u64, memory, arguments_end) - start)) ++state->lost;
  return 0;
}

SEC("typed/sched_process_exit")
int on_exit(__u64* context) {
  struct task_struct* task = (void*)context[0];
  struct traced_task* state = state_of(task);
  if (!state) return 0;
  struct bare_event event = {.words = {FIELD(int, task, exit_code)}};
  stamp_at(state, &event.head, KERNEL_EXIT, SAME_POSITION);
  send(state, &event, 1);
  bpf_task_storage_delete(&tasks, task);
  return 0;
}
