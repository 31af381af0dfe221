// The structures and buffers that system calls take, as text.
#pragma once

#include <string>

#include "syscalls/table.h"

namespace stratrace::syscalls {

// Safe to print, whatever the bytes.
std::string memory_text(Type type, std::string_view bytes);

// "exited with 3", "killed by SIGTERM" and the like.
std::string status_text(int status);

}  // namespace stratrace::syscalls
