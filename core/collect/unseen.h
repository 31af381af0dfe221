// The closing lines for what agents and the kernel programs could not see.
#pragma once

#include <string_view>

#include "support/notes.h"
#include "wire/arena.h"

namespace stratrace::collect {

void note_unseen(Notes& notes, wire::Unseen cause, std::string_view subject);
void note_loss(Notes& notes, wire::Loss cause, uint64_t count);
void note_arena_counters(Notes& notes, uint32_t ringless_threads, uint32_t sandboxed_processes);

}  // namespace stratrace::collect
