// SPDX-License-Identifier: MIT OR GPL-2.0
//
// For the rare function that has no room for a jump.
#pragma once

#include "events.h"

SEC("uprobe")
int on_uprobe(struct pt_regs* regs) {
  struct traced_task* state = traced(bpf_get_current_task_btf());
  struct bare_event event;
  if (!state || !stamp(state, &event.head, KERNEL_UPROBE)) return 0;
  event.head.number = bpf_get_attach_cookie(regs);
  read_call_words(regs, event.words);
  if (!has_room() || !send(state, &event, 7)) state->lost += 2;
  return 0;
}
