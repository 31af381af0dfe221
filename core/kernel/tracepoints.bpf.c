// SPDX-License-Identifier: MIT OR GPL-2.0
//
// The kernel programs. They report the system calls, forks, execs and exits of the tasks that have a
// `traced_task`, and look at no other. The tracer gives one to the process it launches; children inherit.
#include <linux/bpf.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#include "wire/capture.h"
#include "wire/kernel_event.h"

#include "abi/syscall_registers.h"

char licence[] SEC("license") = "Dual MIT/GPL";

// The fields used; libbpf finds where they lie in the running kernel.
#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
struct upid {
  int nr;
};
struct pid {
  unsigned level;
  struct upid numbers[1];
};
struct mm_struct {
  unsigned long arg_start, arg_end;
};
struct task_struct {
  struct thread_info thread_info;
  struct mm_struct* mm;
  struct task_struct* group_leader;
  struct pid* thread_pid;
};
#pragma clang attribute pop

enum { SHORT_ROOM = 252, LONG_ROOM = CAPTURE_MAX_STRING + 4 };

struct {
  __uint(type, BPF_MAP_TYPE_TASK_STORAGE);
  __uint(map_flags, BPF_F_NO_PREALLOC);
  __type(key, int);
  __type(value, struct traced_task);
} tasks SEC(".maps");

struct {
  __uint(type, BPF_MAP_TYPE_RINGBUF);
  __uint(max_entries, KERNEL_BUFFER_SIZE);
} events SEC(".maps");

// Set here when `events` is half full, and cleared by the tracer. Agents map it, and wait while it is set.
struct {
  __uint(type, BPF_MAP_TYPE_ARRAY);
  __uint(map_flags, BPF_F_MMAPABLE);
  __uint(max_entries, 1);
  __type(key, __u32);
  __type(value, __u64);
} pressure SEC(".maps");

const volatile __u64 cookie;
const volatile __u8 report_syscalls;
const volatile struct syscall_rule rules[SYSCALL_RULE_COUNT];
__u32 last_task = FIRST_TASK;

struct bare_event {
  struct kernel_event head;
  __u64 words[KERNEL_MAX_WORDS];
};

static __always_inline struct traced_task* traced(struct task_struct* task) {
  return bpf_task_storage_get(&tasks, task, 0, 0);
}

// Fills in what all events share. False while the thread runs the agent's own code.
static __always_inline int stamp(const struct traced_task* state, struct kernel_event* event, int type) {
  __u64 slot[2] = {UNKNOWN_POSITION, 0};
  if (state->slot_address != 0 && bpf_probe_read_user(slot, sizeof slot, (void*)state->slot_address) != 0) {
    slot[0] = UNKNOWN_POSITION;
  }
  *event = (struct kernel_event){.time = bpf_ktime_get_ns(),
                                 .position = slot[0],
                                 .task = state->task,
                                 .lost = state->lost,
                                 .number = state->number,
                                 .type = type};
  return slot[1] == 0;
}

// System calls leave the last eighth of the buffer to the events that keep track of the tree.
static __always_inline int room_for_syscall(void) {
  const __u64 used = bpf_ringbuf_query(&events, BPF_RB_AVAIL_DATA);
  if (used < KERNEL_BUFFER_SIZE / 2) return 1;
  const __u32 first = 0;
  __u64* flag = bpf_map_lookup_elem(&pressure, &first);
  if (flag) *flag = 1;
  return used < KERNEL_BUFFER_SIZE - KERNEL_BUFFER_SIZE / 8;
}

static __always_inline int send(struct traced_task* state, struct bare_event* event, __u64 word_count) {
  if (word_count > KERNEL_MAX_WORDS) return 0;
  event->head.word_count = word_count;
  const __u64 size = sizeof event->head + word_count * sizeof(__u64);
  if (bpf_ringbuf_output(&events, event, size, BPF_RB_NO_WAKEUP) != 0) return 0;
  state->lost = 0;
  return 1;
}

// Where one capture comes from. A size of 0 with `string` set reads up to the NUL.
struct source {
  __u64 address;
  __u32 size;
  __u8 argument;
  __u8 string;
};

static __always_inline __u64 argument(const __u64* words, __u32 index) {
  __u64 value = 0;
#pragma unroll
  for (__u32 i = 0; i < 6; ++i) {
    if (i == index) value = words[1 + i];
    barrier_var(index);  // Keeps this from becoming a variable offset into the stack.
  }
  return value;
}

static __always_inline struct source source_for(const volatile struct capture_rule* rule,
                                                const __u64* words) {
  struct source source = {argument(words, rule->argument), rule->size, rule->argument,
                          rule->shape == CAPTURE_STRING};
  const __u64 next = argument(words, rule->argument + 1);
  if (rule->shape == CAPTURE_SIZED) source.size = next;
  if (rule->shape == CAPTURE_SIZED_INDIRECT)
    bpf_probe_read_user(&source.size, sizeof source.size, (void*)next);
  if (source.size > CAPTURE_MAX_STRUCT) source.size = CAPTURE_MAX_STRUCT;
  return source;
}

enum outcome { DROPPED, SENT, NEEDS_ROOM };

static __always_inline enum outcome send_in(struct traced_task* state, const struct bare_event* event,
                                            const struct source* sources, const __u32 room) {
  const __u32 area_size = sizeof(struct capture_header) + room;
  struct bare_event* out = bpf_ringbuf_reserve(&events, sizeof *event + CAPTURES_PER_CALL * area_size, 0);
  if (!out) return DROPPED;
  *out = *event;
  out->head.capture_room = room;
#pragma unroll
  for (__u32 i = 0; i < CAPTURES_PER_CALL; ++i) {
    struct capture_header* area = (void*)(out + 1) + i * area_size;
    area->argument = NO_CAPTURE;
    if (sources[i].address == 0) continue;
    const __u32 most = room < CAPTURE_MAX_STRING ? room : CAPTURE_MAX_STRING;
    __u64 wanted = sources[i].size;
    barrier_var(wanted);
    if (wanted > most) wanted = most;
    long size = 0;
    if (sources[i].string) {
      size = bpf_probe_read_user_str(area + 1, most, (void*)sources[i].address) - 1;
    } else {
      size = bpf_probe_read_user(area + 1, wanted, (void*)sources[i].address) == 0 ? (long)wanted : -1;
    }
    if (room == SHORT_ROOM && size >= SHORT_ROOM - 1) {
      bpf_ringbuf_discard(out, BPF_RB_NO_WAKEUP);
      return NEEDS_ROOM;
    }
    *area = (struct capture_header){sources[i].argument, size >= 0, size >= 0 ? size : 0};
    state->reread |= size < 0;
  }
  bpf_ringbuf_submit(out, BPF_RB_NO_WAKEUP);
  state->lost = 0;
  return SENT;
}

static __always_inline int send_with_captures(struct traced_task* state, struct bare_event* event,
                                              __u32 word_count, const struct source* sources) {
  if (sources[0].address == 0 && sources[1].address == 0) return send(state, event, word_count);
  event->head.word_count = word_count;
  const enum outcome outcome = send_in(state, event, sources, SHORT_ROOM);
  return (outcome == NEEDS_ROOM ? send_in(state, event, sources, LONG_ROOM) : outcome) == SENT;
}

static __always_inline const volatile struct syscall_rule* rule_for(const struct traced_task* state) {
  __u64 number = state->number;
  barrier_var(number);
  return number < SYSCALL_RULE_COUNT ? &rules[number] : 0;
}

SEC("tp_btf/sys_enter")
int on_syscall_entry(__u64* context) {
  struct task_struct* task = bpf_get_current_task_btf();
  struct traced_task* state = traced(task);
  if (!state) return 0;
  const struct pt_regs* regs = (void*)context[0];
  const __u32 number = context[1];
  if (state->namespace_level == 0) {
    // Until it execs, the first task is the tracer's launcher.
    if (number != SYSCALL_EXECVE) return 0;
    state->namespace_level = task->thread_pid->level + 1;
  }

  struct bare_event event;
  read_syscall_words(regs, event.words);
  if (is_own_syscall(regs)) {
    if (number != ANNOUNCE_SYSCALL || event.words[1] != cookie) return 0;
    state->slot_address = event.words[3];
    stamp(state, &event.head, KERNEL_ANNOUNCE);
    event.words[0] = event.words[2];
    send(state, &event, 1);
    return 0;
  }

  if (!report_syscalls) return 0;

  state->number = number < SYSCALL_32_BIT ? number : SYSCALL_32_BIT - 1;
  if (is_32_bit_syscall(&task->thread_info)) state->number += SYSCALL_32_BIT;
  state->reread = 0;
  if (!stamp(state, &event.head, KERNEL_SYSCALL_ENTRY)) return 0;

  const volatile struct syscall_rule* rule = rule_for(state);
  struct source sources[CAPTURES_PER_CALL] = {};
#pragma unroll
  for (int i = 0; i < CAPTURES_PER_CALL; ++i) {
    if (rule && rule->captures[i].shape != CAPTURE_NOTHING && !rule->captures[i].at_return) {
      sources[i] = source_for(&rule->captures[i], event.words);
    }
  }
  // The 32-bit interface has its arguments elsewhere, so none are reported.
  const __u32 arguments = rule ? rule->argument_count : state->number < SYSCALL_32_BIT ? 6 : 0;
  state->in_syscall = room_for_syscall() && send_with_captures(state, &event, 1 + arguments, sources);
  if (!state->in_syscall) state->lost += 2;
  return 0;
}

SEC("tp_btf/sys_exit")
int on_syscall_return(__u64* context) {
  struct traced_task* state = traced(bpf_get_current_task_btf());
  if (!state || !state->in_syscall) return 0;
  state->in_syscall = 0;
  const long result = (long)context[1];

  struct bare_event event;
  read_syscall_words((void*)context[0], event.words);
  stamp(state, &event.head, KERNEL_SYSCALL_RETURN);
  const volatile struct syscall_rule* rule = rule_for(state);
  struct source sources[CAPTURES_PER_CALL] = {};
#pragma unroll
  for (int i = 0; i < CAPTURES_PER_CALL; ++i) {
    if (rule && rule->captures[i].shape != CAPTURE_NOTHING &&
        (rule->captures[i].at_return ? result >= 0 : state->reread)) {
      sources[i] = source_for(&rule->captures[i], event.words);
    }
  }
  event.words[0] = result;
  if (!send_with_captures(state, &event, 1, sources)) ++state->lost;
  return 0;
}

// For the rare function that has no room for a jump.
SEC("uprobe")
int on_uprobe(struct pt_regs* regs) {
  struct traced_task* state = traced(bpf_get_current_task_btf());
  struct bare_event event;
  if (!state || !stamp(state, &event.head, KERNEL_UPROBE)) return 0;
  event.head.number = bpf_get_attach_cookie(regs);
  read_call_words(regs, event.words);
  if (!room_for_syscall() || !send(state, &event, KERNEL_MAX_WORDS)) state->lost += 2;
  return 0;
}

// The number that the tracer's pid namespace has for a task, however deep the task's own namespace is.
static __always_inline __u32 visible_id(struct task_struct* task, const struct traced_task* state) {
  const void* numbers = __builtin_preserve_access_index(&task->thread_pid->numbers[0].nr);
  __u32 id = 0;
  bpf_probe_read_kernel(&id, sizeof id,
                        numbers + (state->namespace_level - 1) * bpf_core_type_size(struct upid));
  return id;
}

SEC("tp_btf/sched_process_fork")
int on_fork(__u64* context) {
  struct task_struct* child = (void*)context[1];
  struct traced_task* state = traced((void*)context[0]);
  if (!state || state->namespace_level == 0) return 0;
  struct traced_task* born = bpf_task_storage_get(&tasks, child, 0, BPF_LOCAL_STORAGE_GET_F_CREATE);
  if (!born) {
    ++state->lost;
    return 0;
  }
  struct bare_event event = {};
  stamp(state, &event.head, KERNEL_FORK);
  event.words[0] = __sync_fetch_and_add(&last_task, 1) + 1;
  event.words[1] = visible_id(child->group_leader, state);
  event.words[2] = visible_id(child, state);
  // A new process returns from its parent's call; a new thread starts afresh.
  *born = (struct traced_task){.task = event.words[0],
                               .namespace_level = state->namespace_level,
                               .number = state->number,
                               .in_syscall = state->in_syscall && event.words[1] == event.words[2]};
  if (!send(state, &event, 3)) ++state->lost;
  return 0;
}

SEC("tp_btf/sched_process_exec")
int on_exec(__u64* context) {
  struct task_struct* task = (void*)context[0];
  struct traced_task* state = traced(task);
  if (!state) return 0;
  state->slot_address = 0;
  state->in_syscall = 0;  // This event stands for the return.
  struct bare_event event = {};
  stamp(state, &event.head, KERNEL_EXEC);
  const struct source sources[CAPTURES_PER_CALL] = {
      {task->mm->arg_start, task->mm->arg_end - task->mm->arg_start}};
  if (!send_with_captures(state, &event, 0, sources)) ++state->lost;
  return 0;
}

SEC("tp_btf/sched_process_exit")
int on_exit(__u64* context) {
  struct traced_task* state = traced((void*)context[0]);
  if (!state) return 0;
  struct bare_event event = {};
  stamp(state, &event.head, KERNEL_EXIT);
  send(state, &event, 0);
  return 0;
}
