// Telling the tracer about each loaded module, and carrying out its plan for that module.
#pragma once

#include "inject/connection.h"

namespace stratrace::agent {

// Deals with the modules not met before. They must be relocated, and no other thread may be running them.
// Returns whether one is an interpreter that will get an adapter.
bool probe_new_modules(inject::Connection& tracer);
void probe_new_modules();

void forget_unloaded_modules();

// Replaces the descriptor path by which one of Stratrace's libraries was loaded, so that debuggers find it.
void name_library(const void* dynamic_section, const char* path);

}  // namespace stratrace::agent
