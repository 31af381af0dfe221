// SPDX-License-Identifier: MIT OR GPL-2.0
//
// System calls, with what their rules say to capture.
#pragma once

#include "lifecycle.h"
#include "stacks.h"

enum { SHORT_ROOM = 252 };

const volatile struct syscall_rule rules[SYSCALL_RULE_COUNT];
const volatile __u8 any_stacks;

static __always_inline void read_or_zero(void* to, __u32 size, __u64 from) {
  bpf_probe_read_user(to, size, (void*)from);
}

static __always_inline const volatile struct syscall_rule* rule_for(__u64 number) {
  if (number >= SYSCALL_RULE_COUNT) return 0;
  barrier_var(number);  // The verifier must see the bound before the address is worked out.
  return &rules[number % SYSCALL_RULE_COUNT];
}

struct capture_request {
  struct capture_rule rule;
  __u64 words[KERNEL_MAX_WORDS];
  __u64 result;
};

// Leaves `span` alone if there is nothing to capture. Being global, this is verified once for all its
// callers.
__noinline int locate(const struct capture_request* request, struct capture_span* span) {
  if (!request || !span) return 0;
  __u64 index = request->rule.argument;
  barrier_var(index);
  if (index >= 6 || request->words[1 + index] == 0) return 0;
  *span = locate_capture(request->rule, request->words[1 + index], request->words[2 + index], request->result,
                         read_or_zero);
  // A read fails whole, so it stops short of a page that is not there.
  __u8 last = 0;
  const __u64 on_first_page = PAGE_SIZE - span->address % PAGE_SIZE;
  if (request->rule.shape == CAPTURE_AVAILABLE && span->size > on_first_page &&
      bpf_probe_read_user(&last, 1, (void*)(span->address + on_first_page)) != 0) {
    span->size = on_first_page;
  }
  return 0;
}

struct source {
  struct capture_span span;
  __u8 argument;
  __u8 string;
};

enum outcome { DROPPED, SENT, NEEDS_ROOM };

static __always_inline enum outcome send_in(struct traced_task* state, const struct bare_event* event,
                                            __u32 word_count, const struct source* sources,
                                            const __u32 room) {
  struct bare_event* out = reserve(event, word_count, CAPTURES_PER_CALL, room);
  if (!out) return DROPPED;
#pragma unroll
  for (__u32 i = 0; i < CAPTURES_PER_CALL; ++i) {
    struct capture_header* area = area_of(out, i, room);
    area->argument = NO_CAPTURE;
    const void* address = (void*)sources[i].span.address;
    if (!address) continue;
    __u64 wanted = sources[i].span.size;
    barrier_var(wanted);
    if (wanted > room) wanted = room;
    const long size = sources[i].string ? bpf_probe_read_user_str(area + 1, room, address) - 1
                      : bpf_probe_read_user(area + 1, wanted, address) == 0 ? (long)wanted
                                                                            : -1;
    if (room == SHORT_ROOM && size >= SHORT_ROOM - 1) {
      bpf_ringbuf_discard(out, BPF_RB_NO_WAKEUP);
      return NEEDS_ROOM;
    }
    *area = (struct capture_header){sources[i].argument, size >= 0, size >= 0 ? size : 0};
    state->reread |= size < 0;
  }
  submit(state, out);
  return SENT;
}

// Sends a system call's entry or return. `inputs` and `outputs` say which of its captures are due.
static __always_inline int send_syscall(struct traced_task* state, struct bare_event* event, __u32 word_count,
                                        const struct pt_regs* regs, int inputs, int outputs) {
  const volatile struct syscall_rule* rule = rule_for(state->number);
  if (!rule || rule->captures[0].shape == CAPTURE_NOTHING) return send(state, event, word_count);
  struct capture_request request = {.result = event->words[0]};
  read_syscall_words(regs, request.words);
  struct source sources[CAPTURES_PER_CALL] = {};
#pragma unroll
  for (int i = 0; i < CAPTURES_PER_CALL; ++i) {
    request.rule = *(const struct capture_rule*)&rule->captures[i];
    sources[i].argument = request.rule.argument;
    sources[i].string = request.rule.shape == CAPTURE_STRING;
    if (request.rule.shape != CAPTURE_NOTHING && (request.rule.at_return ? outputs : inputs))
      locate(&request, &sources[i].span);
  }
  if ((sources[0].span.address | sources[1].span.address) == 0) return send(state, event, word_count);
  const enum outcome outcome = send_in(state, event, word_count, sources, SHORT_ROOM);
  return (outcome == NEEDS_ROOM ? send_in(state, event, word_count, sources, CAPTURE_MAX_SIZE) : outcome) ==
         SENT;
}

SEC("tp_btf/sys_enter")
int on_syscall_entry(__u64* context) {
  struct task_struct* task = bpf_get_current_task_btf();
  struct traced_task* state = state_of(task);
  if (!state) state = take_on_running_thread(task);
  const struct pt_regs* regs = (void*)context[0];
  const __u32 number = context[1];
  if (!state || is_own_syscall(regs)) return 0;
  if (state->namespace_level == 0 && number != SYSCALL_EXECVE) {
    state->global_id = task->pid;
    return 0;
  }
  begin_tracing(task, state);

  state->number = number < SYSCALL_32_BIT ? number : SYSCALL_32_BIT - 1;
  if (is_32_bit_syscall(task->thread_info.status)) state->number += SYSCALL_32_BIT;
  state->reread = 0;
  struct bare_event event = {};
  if (!stamp(state, &event.head, KERNEL_SYSCALL_ENTRY)) return 0;
  if (!has_room()) {
    state->lost += 2;
    return 0;
  }

  const volatile struct syscall_rule* rule = rule_for(state->number);
  if (any_stacks && rule && rule->copy_stack) send_stack(state, &event.head, KERNEL_REGISTERS);
  // The 32-bit interface has its arguments elsewhere, so none are reported.
  const __u32 arguments = rule ? rule->argument_count : state->number < SYSCALL_32_BIT ? 6 : 0;
  read_syscall_words(regs, event.words);
  state->in_syscall = send_syscall(state, &event, 1 + arguments, regs, 1, 0);
  if (!state->in_syscall) state->lost += 2;
  return 0;
}

SEC("tp_btf/sys_exit")
int on_syscall_return(__u64* context) {
  struct traced_task* state = state_of(bpf_get_current_task_btf());
  if (!state || !state->in_syscall) return 0;
  state->in_syscall = 0;
  const long result = (long)context[1];
  struct bare_event event = {.words = {result}};
  stamp(state, &event.head, KERNEL_SYSCALL_RETURN);
  if (!send_syscall(state, &event, 1, (void*)context[0], state->reread, result >= 0)) ++state->lost;
  return 0;
}
