// USDT probes: reporting a hit, and counting the tracer among a probe's listeners.
#pragma once

#include <span>

#include "agent/state.h"

namespace stratrace::agent {

// `module` stands for the module that they are in.
void raise_semaphores(const void* module, std::span<const uint64_t> addresses);
void release_semaphores(const void* module, bool is_loaded);

}  // namespace stratrace::agent
