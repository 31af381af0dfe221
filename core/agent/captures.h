// What a D script has the agent capture. See wire/copy_rule.h.
#pragma once

#include "gates/gates.h"

namespace stratrace::agent {

// At a function's first instruction. `lists` has a bit for each of the settings' copy lists that applies.
void copy_at_entry(uint32_t lists, const Registers& registers, const uint64_t* return_slot);
void copy_at_return(const Registers& registers, const uint64_t* return_slot);

// Reports the process's user, group and parent, if they are wanted and are news.
void report_identity(bool is_news = false);

}  // namespace stratrace::agent
