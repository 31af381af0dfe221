// The names of the constants and flags that system calls take.
#pragma once

#include <string>

#include "syscalls/table.h"

namespace stratrace::syscalls {

// Appends `value` by name, if `type` is one that has names. Bits that have none are shown in hexadecimal.
bool append_constant(std::string& out, Type type, uint64_t value);

void append_signal(std::string& out, int signal);

// "ENOENT" for 2. Includes the numbers by which the kernel restarts an interrupted call.
std::string errno_name(int number);

}  // namespace stratrace::syscalls
