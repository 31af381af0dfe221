// Unwinding rules for trampolines, so that a thread which is cancelled inside one still runs its cleanups.
//
// One FDE covers them all. It makes the trampoline look like a signal frame that interrupted the original
// code, which has rules of its own.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "wire/record.h"

namespace stratrace::patcher {

// Appends an .eh_frame to `trampolines`, and fills in their wire::TrampolinesHeader's index of it. The
// offsets of the absolute addresses that it holds are added to `addresses_in_module`.
void append_unwinding_rules(std::span<const wire::Landmark> landmarks, std::string& trampolines,
                            std::vector<uint32_t>& addresses_in_module);

}  // namespace stratrace::patcher
