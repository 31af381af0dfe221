// SPDX-License-Identifier: MIT OR GPL-2.0
//
// For a USDT probe that has no room for a jump. The agent's usdt.cc does the same for those that have.
#pragma once

#include "stacks.h"
#include "wire/usdt.h"

// By the uprobe's cookie.
struct {
  __uint(type, BPF_MAP_TYPE_HASH);
  __uint(map_flags, BPF_F_NO_PREALLOC);
  __uint(max_entries, 1 << 12);
  __type(key, __u32);
  __type(value, struct usdt_site);
} usdt_sites SEC(".maps");

// A KERNEL_USDT event. The verifier wants room for the longest string after any offset.
struct usdt_hit {
  struct bare_event event;
  struct capture_header area;
  char bytes[2 * USDT_STRING_BYTES];
  __u64 busy;
};

_Static_assert(sizeof(struct usdt_hit) < KERNEL_LONGEST_EVENT, "");

// Where the event is put together. A uprobe's program can be preempted, so each processor has a few.
enum { USDT_WORKPLACES = 4 };
struct {
  __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
  __uint(max_entries, USDT_WORKPLACES);
  __type(key, __u32);
  __type(value, struct usdt_hit);
} usdt_hits SEC(".maps");

static __always_inline struct usdt_hit* claim_workplace(void) {
  for (__u32 i = 0; i < USDT_WORKPLACES; ++i) {
    const __u32 key = i;
    struct usdt_hit* hit = bpf_map_lookup_elem(&usdt_hits, &key);
    if (hit && __sync_lock_test_and_set(&hit->busy, 1) == 0) return hit;
  }
  return 0;
}

enum { USDT_WORDS_SIZE = (USDT_MAX_ARGUMENTS + 1) * sizeof(__u64), USDT_MOST_USED = USDT_STRING_BYTES + 256 };

// These two are global functions, which the verifier checks once and not for every argument.

// False if the operand cannot be read.
__noinline int read_usdt_operand(struct pt_regs* regs, const struct usdt_operand* operand, __u64* value) {
  if (!operand || !value) return 0;
  __u64 bits = usdt_register(regs, operand->base) + usdt_register(regs, operand->index) * operand->scale +
               operand->displacement;
  int readable = operand->form == USDT_VALUE;
  if (!readable) {
    const void* place = (void*)bits;
    __u64 size = operand->size;
    bits = 0;
    barrier_var(size);
    readable =
        operand->form != USDT_UNKNOWN && size <= sizeof bits && bpf_probe_read_user(&bits, size, place) == 0;
  }
  *value = usdt_extend(operand, bits);
  return readable;
}

// Adds a capture to the hit's bytes.
__noinline int copy_usdt_string(struct usdt_hit* hit, __u32 argument, __u64 address, __u64 room,
                                int is_block) {
  if (!hit) return 0;
  __u64 used = hit->area.size;
  barrier_var(used);
  if (used > USDT_MOST_USED || room > USDT_STRING_BYTES / 2) return 0;
  char* start = hit->bytes + used;
  char* to = start + sizeof(struct capture_header);
  long size = room;
  if (!is_block) {
    size = bpf_probe_read_user_str(to, room, (void*)address) - 1;
  } else if (bpf_probe_read_user(to, room, (void*)address) != 0) {  // It may end with its first page.
    __u64 rest = 4096 - address % 4096;
    barrier_var(rest);
    size = rest <= 4096 && rest <= room && bpf_probe_read_user(to, rest, (void*)address) == 0 ? rest : -1;
  }
  const struct capture_header header = {argument, size >= 0, size >= 0 ? size : 0};
  __builtin_memcpy(start, &header, sizeof header);
  hit->area.size += sizeof header + header.size;
  return 0;
}

SEC("uprobe")
int on_usdt(struct pt_regs* regs) {
  struct traced_task* state = traced(bpf_get_current_task_btf());
  const __u32 cookie = bpf_get_attach_cookie(regs);
  const struct usdt_site* site = bpf_map_lookup_elem(&usdt_sites, &cookie);
  struct kernel_event head;
  if (!state || !site || !stamp(state, &head, KERNEL_USDT)) return 0;
  struct usdt_hit* hit = has_room() ? claim_workplace() : 0;
  if (!hit) {
    ++state->lost;
    return 0;
  }
  hit->event.head = head;
  if (usdt_stacks) send_stack(state, &hit->event.head, KERNEL_REGISTERS);
  hit->area = (struct capture_header){0, 1, USDT_WORDS_SIZE};
  __u64 unreadable = 0;
  for (__u32 i = 0; i < USDT_MAX_ARGUMENTS && i < site->argument_count; ++i) {
    __u64 value = 0;
    unreadable |= (__u64)(~read_usdt_operand(regs, &site->operands[i], &value) & 1) << i;
    __builtin_memcpy(hit->bytes + i * sizeof value, &value, sizeof value);
    const __u8 string = site->operands[i].string;
    if (string != USDT_NOT_A_STRING) copy_usdt_string(hit, i, value, site->string_room, string == USDT_BLOCK);
  }
  hit->event.words[0] = site->argument_count;
  hit->event.words[1] = unreadable;
  hit->event.head.number = site->function;
  hit->event.head.word_count = 2;
  hit->event.head.capture_count = 1;
  __u64 size = sizeof hit->event + sizeof hit->area + hit->area.size;
  barrier_var(size);
  if (size > sizeof *hit || !output(state, hit, size)) ++state->lost;
  hit->busy = 0;
  return 0;
}
