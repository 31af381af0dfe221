// The subcommands. Each returns the exit status, or throws Error.
#pragma once

#include <string_view>

#include "cli/arguments.h"

namespace stratrace::cli {

int run(const Arguments& arguments);
int record(const Arguments& arguments);
int record_region(Arguments arguments);
int truss(const Arguments& arguments);
int show(const Arguments& arguments);
int summarise(const Arguments& arguments);
int export_events(const Arguments& arguments);
int doctor();

// The file that -o names, or else a copy of the stream. Throws Error rather than overwrite an input.
File open_output(const Arguments& arguments, int standard_stream);
void say_if_nothing_matched(const Arguments& arguments, const views::Filter& filter);

// One line on stderr, after the program's name.
void say(std::string_view line);

}  // namespace stratrace::cli
