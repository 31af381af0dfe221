// The agent's side of the adapter interface (see wire/adapter.h).
#pragma once

#include <cstdint>
#include <span>

#include "inject/connection.h"
#include "wire/errand.h"

namespace stratrace::agent {

// An interpreter is starting: loads its adapter, the first time, and starts it.
void start_adapter(uint32_t number, void* first_argument);

// For interpreters that are running already; see wire::Attachment. False if one is not running after all.
bool attach_adapters(std::span<const wire::LoadedAdapter> loaded, inject::Connection& tracer);
void join_adapters();
// Ids start afresh with each tracer.
void forget_script_functions();

// Records where the thread is in its script, if it is running one.
void report_script_line();

}  // namespace stratrace::agent
