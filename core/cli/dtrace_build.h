// dtrace's two steps of a C program's build: -h and -G.
#pragma once

#include "cli/dtrace_arguments.h"

namespace stratrace::cli {

// Writes the header or the object for the providers that the scripts define.
int build_for_providers(const DtraceArguments& arguments);

}  // namespace stratrace::cli
