// SPDX-License-Identifier: MIT OR GPL-2.0
//
// Copies of the current task's stacks. The tracer unwinds the user's.
#pragma once

#include "events.h"

enum { PAGE_SIZE = 4096 };

// Waits and signals come with a copy, as samples do.
const volatile __u8 mark_stacks;
const volatile __u8 usdt_stacks;

// `type` is KERNEL_REGISTERS or KERNEL_INTERRUPTED. Pages that were never touched fail to read.
static __always_inline void send_stack(struct traced_task* state, struct kernel_event* head, int type) {
  struct task_struct* task = bpf_get_current_task_btf();
  const struct pt_regs* regs = (void*)bpf_task_pt_regs(task);
  struct bare_event event = {*head};
  event.head.type = type;
  read_unwinding_registers(regs, event.words);
  send(state, &event, STACK_REGISTER_COUNT);
  head->lost = state->lost;
  event.head.type = KERNEL_STACK_PAGE;
  event.head.lost = 0;
  const __u64 end = stack_limit(regs->sp, FIELD(__u64, task, thread_pointer));
  for (__u64 page = 0; page < STACK_COPY_PAGES; ++page) {
    event.words[0] = (regs->sp & -PAGE_SIZE) + page * PAGE_SIZE;
    if (event.words[0] > end) break;
    if (bpf_probe_read_user(&event.words[1], 1, (void*)event.words[0]) != 0) continue;
    send_with_memory(state, &event, 1, event.words[0], PAGE_SIZE);
  }
}

// Sends an event whose one capture is the kernel's stack.
static __always_inline int send_with_kernel_stack(void* context, struct traced_task* state,
                                                  const struct bare_event* event, __u32 word_count,
                                                  const __u32 frames) {
  const __u32 room = frames * sizeof(__u64);
  struct bare_event* out = reserve(event, word_count, room);
  if (!out) return 0;
  struct capture_header* area = (void*)(out + 1);
  const long size = bpf_get_stack(context, area + 1, room, 0);
  *area = (struct capture_header){0, size >= 0, size >= 0 ? size : 0};
  submit(state, out);
  return 1;
}
