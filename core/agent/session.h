// The span for which one tracer listens: greeting it, noticing that it has gone, and leaving.
#pragma once

#include "agent/state.h"
#include "inject/connection.h"

namespace stratrace::agent {

void find_restartable_sequences();

// Greets the tracer, maps what it shares, and turns the agent on. No other thread may be running.
bool open_session(inject::Connection& tracer, std::string_view command);

// Turns the agent off if the tracer has gone.
bool tracer_listens();
// Stops all reporting. In a launched process that is all, and takes no system call.
void turn_off();
// If the agent is off in an attached process, takes its hooks out, unless another thread will.
void leave_if_due();

inject::Connection call_tracer();

}  // namespace stratrace::agent
