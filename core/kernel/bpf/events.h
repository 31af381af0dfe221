// SPDX-License-Identifier: MIT OR GPL-2.0
//
// The maps, and sending an event to the tracer.
#pragma once

#include "kernel_types.h"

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

// Set here when `events` holds `pressure_level` bytes, and cleared by the tracer. Agents map it, and wait
// while it is set.
struct {
  __uint(type, BPF_MAP_TYPE_ARRAY);
  __uint(map_flags, BPF_F_MMAPABLE);
  __uint(max_entries, 1);
  __type(key, __u32);
  __type(value, __u64);
} pressure SEC(".maps");

const volatile __u64 pressure_level;

// Heads the body of two programs, NAME and NAME_full, in which `full` is a constant. The verifier's time goes
// with a program's length, dead code included, so the first leaves out what few runs want.
#define LEAN_AND_FULL(section, name, Context)                                       \
  static __always_inline int name##_body(Context context, const int full);          \
  SEC(section) int name(Context context) { return name##_body(context, 0); }        \
  SEC(section) int name##_full(Context context) { return name##_body(context, 1); } \
  static __always_inline int name##_body(Context context, const int full)

struct bare_event {
  struct kernel_event head;
  __u64 words[KERNEL_MAX_WORDS];
};

static __always_inline struct traced_task* state_of(struct task_struct* task) {
  return bpf_task_storage_get(&tasks, task, 0, 0);
}

// Until it execs, the first task is the tracer's launcher, and is not reported on.
static __always_inline struct traced_task* traced(struct task_struct* task) {
  struct traced_task* state = state_of(task);
  return state && state->namespace_level != 0 ? state : 0;
}

static __always_inline void begin_tracing(struct task_struct* task, struct traced_task* state) {
  if (state->namespace_level == 0) state->namespace_level = namespace_level_of(task) + 1;
}

// The number that the tracer's pid namespace has for a task, however deep the task's own namespace is.
static __always_inline __u32 visible_id(struct task_struct* task, const struct traced_task* state) {
  const __u32 level = state->namespace_level - 1;
  const void* numbers = &FIELD(struct upid, FIELD(void*, task, ids), id_numbers);
  __u32 id = 0;
  if (namespace_level_of(task) >= level)
    bpf_probe_read_kernel(&id, sizeof id, numbers + level * sizeof(struct upid));
  return id;
}

static __always_inline void stamp_at(const struct traced_task* state, struct kernel_event* event, int type,
                                     __u64 position) {
  *event = (struct kernel_event){.time = bpf_ktime_get_ns(),
                                 .position = position,
                                 .task = state->task,
                                 .lost = state->lost,
                                 .number = state->number,
                                 .type = type};
}

// Fills in what all events of the current task share. False while it runs the agent's own code.
static __always_inline int stamp(const struct traced_task* state, struct kernel_event* event, int type) {
  __u64 slot[2] = {UNKNOWN_POSITION, 0};
  if (state->slot_address != 0 && bpf_probe_read_user(slot, sizeof slot, (void*)state->slot_address) != 0) {
    slot[0] = UNKNOWN_POSITION;
  }
  stamp_at(state, event, type, slot[0]);
  return slot[1] == 0;
}

// Other events leave the last eighth of the buffer to those that keep track of the tree, and to the ends of
// what has begun.
static __always_inline int has_room(void) {
  const __u64 used = bpf_ringbuf_query(&events, BPF_RB_AVAIL_DATA);
  if (used < pressure_level) return 1;
  const __u32 first = 0;
  __u64* flag = bpf_map_lookup_elem(&pressure, &first);
  if (flag) *flag = 1;
  return used < KERNEL_BUFFER_SIZE - KERNEL_BUFFER_SIZE / 8;
}

static __always_inline int output(struct traced_task* state, void* event, __u64 size) {
  if (bpf_ringbuf_output(&events, event, size, BPF_RB_NO_WAKEUP) != 0) return 0;
  state->lost = 0;
  return 1;
}

static __always_inline int send(struct traced_task* state, struct bare_event* event, __u64 word_count) {
  event->head.word_count = word_count;
  __u64 size = sizeof event->head + word_count * sizeof(__u64);
  barrier_var(size);  // The verifier must see the bound on this very register.
  return size <= sizeof *event && output(state, event, size);
}

// An event with room for one capture, or null. The caller fills that in, and calls submit().
static __always_inline struct bare_event* reserve(const struct bare_event* event, __u32 word_count,
                                                  const __u32 room) {
  struct bare_event* out =
      bpf_ringbuf_reserve(&events, sizeof *event + sizeof(struct capture_header) + room, 0);
  if (!out) return 0;
  *out = *event;
  out->head.word_count = word_count;
  out->head.capture_count = 1;
  return out;
}

static __always_inline void submit(struct traced_task* state, struct bare_event* event) {
  bpf_ringbuf_submit(event, BPF_RB_NO_WAKEUP);
  state->lost = 0;
}

// Sends an event with one capture of the current task's memory. False if there is no room.
static __always_inline int send_with_memory(struct traced_task* state, const struct bare_event* event,
                                            __u32 word_count, __u64 address, __u64 size) {
  struct bare_event* out = reserve(event, word_count, CAPTURE_MAX_SIZE);
  if (!out) return 0;
  struct capture_header* area = (void*)(out + 1);
  barrier_var(size);
  if (size > CAPTURE_MAX_SIZE) size = CAPTURE_MAX_SIZE;
  const int readable = bpf_probe_read_user(area + 1, size, (void*)address) == 0;
  *area = (struct capture_header){0, readable, readable ? size : 0};
  submit(state, out);
  return 1;
}
