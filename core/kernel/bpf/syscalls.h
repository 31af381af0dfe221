// SPDX-License-Identifier: MIT OR GPL-2.0
//
// System calls, with what their rules say to capture.
#pragma once

#include "lifecycle.h"
#include "stacks.h"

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

// An event is put together here, since its size is not known until its captures have been read.
struct workplace {
  __u64 words[KERNEL_MAX_WORDS];  // Of the call.
  __u32 used;                     // Of `captures`.
  __u32 failed;
  struct bare_event event;
  char captures[CAPTURES_PER_CALL * (sizeof(struct capture_header) + CAPTURE_MAX_SIZE)];
};
_Static_assert(sizeof(struct workplace) < KERNEL_LONGEST_EVENT, "");

// One for entries and one for returns. The kernel never runs a program twice at once on one processor.
struct {
  __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
  __uint(max_entries, 2);
  __type(key, __u32);
  __type(value, struct workplace);
} syscall_workplaces SEC(".maps");

// Being global, this is verified once for all its callers.
__noinline int add_capture(struct workplace* work, const struct capture_rule* rule) {
  if (!work || !rule) return 0;
  __u64 index = rule->argument;
  barrier_var(index);
  if (index >= 6 || work->words[1 + index] == 0) return 0;
  const struct capture_span span = locate_capture(*rule, work->words[1 + index], work->words[2 + index],
                                                  work->event.words[0], read_or_zero);
  if (span.address == 0) return 0;
  // A read fails whole, so it stops short of a page that is not there.
  __u8 last = 0;
  const __u64 on_first_page = PAGE_SIZE - span.address % PAGE_SIZE;
  const int is_cut = rule->shape == CAPTURE_AVAILABLE && span.size > on_first_page &&
                     bpf_probe_read_user(&last, 1, (void*)(span.address + on_first_page)) != 0;
  __u64 wanted = is_cut ? on_first_page : span.size;
  __u64 used = work->used;
  barrier_var(wanted);
  barrier_var(used);
  if (wanted > CAPTURE_MAX_SIZE) wanted = CAPTURE_MAX_SIZE;
  if (used > sizeof work->captures - sizeof(struct capture_header) - CAPTURE_MAX_SIZE) return 0;
  char* to = work->captures + used + sizeof(struct capture_header);
  const long size = rule->shape == CAPTURE_STRING
                        ? bpf_probe_read_user_str(to, CAPTURE_MAX_SIZE, (void*)span.address) - 1
                    : bpf_probe_read_user(to, wanted, (void*)span.address) == 0 ? (long)wanted
                                                                                : -1;
  const struct capture_header header = {rule->argument, size >= 0, size >= 0 ? size : 0};
  __builtin_memcpy(to - sizeof header, &header, sizeof header);
  work->used += sizeof header + header.size;
  work->failed |= size < 0;
  ++work->event.head.capture_count;
  return 0;
}

// Sends a system call's entry or return. `inputs` and `outputs` say which of its captures are due.
static __always_inline int send_syscall(struct traced_task* state, struct bare_event* event, __u32 word_count,
                                        const struct pt_regs* regs, int inputs, int outputs,
                                        const __u32 at_return) {
  const volatile struct syscall_rule* rule = rule_for(state->number);
  if (!rule || rule->captures[0].shape == CAPTURE_NOTHING) return send(state, event, word_count);
  struct workplace* work = bpf_map_lookup_elem(&syscall_workplaces, &at_return);
  if (!work) return 0;
  read_syscall_words(regs, work->words);
  work->used = work->failed = 0;
  work->event = *event;
  work->event.head.word_count = word_count;
#pragma unroll
  for (int i = 0; i < CAPTURES_PER_CALL; ++i) {
    const struct capture_rule one = *(const struct capture_rule*)&rule->captures[i];
    if (one.shape != CAPTURE_NOTHING && (one.at_return ? outputs : inputs)) add_capture(work, &one);
  }
  state->reread |= work->failed;
  __u64 used = work->used;
  barrier_var(used);
  return used <= sizeof work->captures && output(state, &work->event, sizeof work->event + used);
}

LEAN_AND_FULL("typed/sys_enter", on_syscall_entry, __u64*) {
  struct task_struct* task = bpf_get_current_task_btf();
  struct traced_task* state = state_of(task);
  if (full && !state) state = take_on_running_thread(task);
  const struct pt_regs* regs = (void*)context[0];
  const __u32 number = context[1];
  if (!state || is_own_syscall(regs)) return 0;
  if (state->namespace_level == 0 && number != SYSCALL_EXECVE) {
    state->global_id = FIELD(int, task, task_id);
    return 0;
  }
  begin_tracing(task, state);

  state->number = number < SYSCALL_32_BIT ? number : SYSCALL_32_BIT - 1;
  if (is_32_bit_syscall(FIELD(__u32, task, thread_status))) state->number += SYSCALL_32_BIT;
  state->reread = 0;
  struct bare_event event = {};
  if (!stamp(state, &event.head, KERNEL_SYSCALL_ENTRY)) return 0;
  if (!has_room()) {
    state->lost += 2;
    return 0;
  }

  const volatile struct syscall_rule* rule = rule_for(state->number);
  if (full && any_stacks && rule && rule->copy_stack) send_stack(state, &event.head, KERNEL_REGISTERS);
  // The 32-bit interface has its arguments elsewhere, so none are reported.
  const __u32 arguments = rule ? rule->argument_count : state->number < SYSCALL_32_BIT ? 6 : 0;
  read_syscall_words(regs, event.words);
  state->in_syscall = send_syscall(state, &event, 1 + arguments, regs, 1, 0, 0);
  if (!state->in_syscall) state->lost += 2;
  return 0;
}

SEC("typed/sys_exit")
int on_syscall_return(__u64* context) {
  struct traced_task* state = state_of(bpf_get_current_task_btf());
  if (!state || !state->in_syscall) return 0;
  state->in_syscall = 0;
  const long result = (long)context[1];
  struct bare_event event = {.words = {result}};
  stamp_at(state, &event.head, KERNEL_SYSCALL_RETURN, SAME_POSITION);
  if (!send_syscall(state, &event, 1, (void*)context[0], state->reread, result >= 0, 1)) ++state->lost;
  return 0;
}
