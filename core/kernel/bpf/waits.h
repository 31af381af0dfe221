// SPDX-License-Identifier: MIT OR GPL-2.0
//
// What happens to a thread besides its calls: leaving the CPU, major page faults and signals.
#pragma once

#include "stacks.h"

enum { SLEEPING_FRAMES = 24, SIGKILL = 9 };

const volatile __u8 reports_waits;
const volatile __u8 reports_processors;

static __always_inline void leave_cpu(void* context, struct task_struct* task, int preempted,
                                      const int full) {
  struct traced_task* state = traced(task);
  if (!state) return;
  int type = preempted || FIELD(__u32, task, task_state) == 0 ? KERNEL_PREEMPTED : KERNEL_ASLEEP;
  if (type == KERNEL_ASLEEP && is_own_syscall((void*)bpf_task_pt_regs(task))) {
    if (state->slot_address == 0) return;  // The agent is starting.
    type = KERNEL_WAITING_FOR_TRACER;
  }
  struct bare_event event = {};
  if (!stamp(state, &event.head, type)) return;
  // The agent's waits are no reason to ask it to wait.
  if (type == KERNEL_WAITING_FOR_TRACER) {
    state->waiting = send(state, &event, 0);
  } else if (has_room()) {
    if (full && mark_stacks) send_stack(state, &event.head, KERNEL_INTERRUPTED);
    state->waiting = type == KERNEL_ASLEEP
                         ? send_with_kernel_stack(context, state, &event, 0, SLEEPING_FRAMES)
                         : send(state, &event, 0);
  } else {
    state->waiting = 0;
  }
  if (!state->waiting) ++state->lost;
}

// The scheduler's account of a task is up to date only at a switch. In between, the reader adds the time
// passed.
static __always_inline void report_processor(struct task_struct* task, int arriving) {
  struct traced_task* state = state_of(task);
  if (!state) return;
  struct bare_event event = {.words = {bpf_get_smp_processor_id(), FIELD(__u64, task, cpu_time), arriving}};
  if (arriving) {
    stamp_at(state, &event.head, KERNEL_PROCESSOR, SAME_POSITION);
  } else {
    stamp(state, &event.head, KERNEL_PROCESSOR);
  }
  if (!send(state, &event, 3)) ++state->lost;
}

LEAN_AND_FULL("typed/sched_switch", on_switch, __u64*) {
  if (full && reports_processors) {
    report_processor((void*)context[1], 0);
    report_processor((void*)context[2], 1);
  }
  if (!reports_waits) return 0;
  leave_cpu(context, (void*)context[1], (__u8)context[0], full);
  struct traced_task* state = state_of((void*)context[2]);
  if (!state || !state->waiting) return 0;
  state->waiting = 0;
  struct bare_event event = {};
  stamp_at(state, &event.head, KERNEL_AWAKE, SAME_POSITION);
  if (!send(state, &event, 0)) ++state->lost;
  return 0;
}

static __always_inline void send_point(struct traced_task* state, struct bare_event* event, int type,
                                       __u32 word_count, const int full) {
  if (!stamp(state, &event->head, type)) return;
  const int room = has_room();
  if (full && room && mark_stacks) send_stack(state, &event->head, KERNEL_INTERRUPTED);
  if (!room || !send(state, event, word_count)) ++state->lost;
}

// <linux/bpf_perf_event.h> has this too, but with a pt_regs of its own.
struct bpf_perf_event_data {
  struct pt_regs regs;
  __u64 sample_period;
  __u64 addr;
};

LEAN_AND_FULL("perf_event", on_major_fault, struct bpf_perf_event_data*) {
  struct traced_task* state = traced(bpf_get_current_task_btf());
  struct bare_event event = {.words = {context->addr}};
  if (state) send_point(state, &event, KERNEL_MAJOR_FAULT, 1, full);
  return 0;
}

// The start of a siginfo_t. The small numbers that stand for one in the kernel read as zeros.
struct signal_info {
  int number, error, code, padding;
  union {
    __u32 sender;
    __u64 address;
  };
};

static __always_inline struct signal_info read_info(__u64 address) {
  struct signal_info info;
  bpf_probe_read_kernel(&info, sizeof info, (void*)address);
  return info;
}

// By the time it is delivered a fatal signal has lost its sender, so that is noted as it is sent.
SEC("typed/signal_generate")
int on_signal_sent(__u64* context) {
  struct task_struct* target = (void*)context[2];
  struct traced_task* state = traced(leader_of(target));
  if (!state) return 0;
  const __u64 from_kernel = 1;
  const int from_process = context[1] != from_kernel && read_info(context[1]).code <= 0;
  state->sent_signal = context[0];
  state->sender = from_process ? visible_id(leader_of(bpf_get_current_task_btf()), state) : 0;
  return 0;
}

LEAN_AND_FULL("typed/signal_deliver", on_signal, __u64*) {
  struct task_struct* task = bpf_get_current_task_btf();
  struct traced_task* state = traced(task);
  if (!state) return 0;
  const struct signal_info info = read_info(context[1]);
  // Every thread of an exiting process gets SIGKILL, whatever signal, if any, is the cause.
  const int cause = FIELD(int, FIELD(void*, task, signals), group_exit_code) & 0x7f;
  const int number = context[0] == SIGKILL ? cause : (int)context[0];
  if (number == 0) return 0;
  const __u32 faults = 1 << 4 | 1 << 7 | 1 << 8 | 1 << 11;  // SIGILL, SIGBUS, SIGFPE, SIGSEGV
  const int sigchld = 17;
  const int si_timer = -2;
  struct bare_event event = {.words = {number}};
  if (info.number == 0) {
    const struct traced_task* leader = state_of(leader_of(task));
    if (leader && leader->sent_signal == number) event.words[1] = leader->sender;
  } else if (number == sigchld || (info.code <= 0 && info.code != si_timer)) {
    event.words[1] = info.sender;
  } else if (number < 32 && (faults >> number & 1)) {
    event.words[2] = info.address;
  }
  send_point(state, &event, KERNEL_SIGNAL, 3, full);
  return 0;
}
