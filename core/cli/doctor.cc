#include "cli/commands.h"
int stratrace::cli::doctor() { return 1; }
