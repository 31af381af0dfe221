// Telling the tracer about each loaded module, and carrying out its plan for that module.
#pragma once

#include "inject/connection.h"

namespace stratrace::agent {

// Deals with the modules not met before. They must be relocated, and no other thread may be running them.
// Returns whether one is an interpreter that will get an adapter.
bool probe_new_modules(inject::Connection& tracer);
void probe_new_modules();

// The same for modules that are in use. All other threads are stopped, and the tracer writes the patches.
void probe_running_modules(inject::Connection& tracer);

// The loader is about to add or remove modules, or has.
void on_loader_change();

// Takes out every patch, in an attached process. False if there are none, or if another thread is changing
// the modules, which will then see to it.
bool remove_patches();

// Replaces the descriptor path by which one of Stratrace's libraries was loaded, so that debuggers find it.
void name_library(const void* dynamic_section, const char* path);

}  // namespace stratrace::agent
