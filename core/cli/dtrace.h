// Running D scripts.
#pragma once

#include "cli/dtrace_arguments.h"
#include "session/options.h"

namespace stratrace::cli {

// Returns the exit status, or throws Error.
int dtrace(const DtraceArguments& arguments);

// For `record -s`: adds what the scripts need to what is recorded.
void capture_for(const DtraceArguments& arguments, session::Options& options);

}  // namespace stratrace::cli
