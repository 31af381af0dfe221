// The subcommands. Each returns the exit status, or throws Error.
#pragma once

#include <string_view>

#include "cli/arguments.h"

namespace stratrace::cli {

int run(const Arguments& arguments);
int record(const Arguments& arguments);
int truss(const Arguments& arguments);
int show(const Arguments& arguments);
int export_events(const Arguments& arguments);
int doctor();

// One line on stderr, after the program's name.
void say(std::string_view line);

}  // namespace stratrace::cli
