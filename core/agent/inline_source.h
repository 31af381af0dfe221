// The inline source of system calls: reporting them, with their captures, from inside the process.
#pragma once

#include "gates/gates.h"

namespace stratrace::agent {

void report_syscall_entry(long number, const Registers::Arguments& arguments, uint64_t stack_pointer);
// Does nothing unless this source is in use.
void report_syscall_return(long number, const Registers::Arguments& arguments, long result);

// Copies from the process's own memory without faulting. Returns how many bytes could be read.
size_t read_safely(void* to, uint64_t from, size_t size);

struct Reading {
  size_t size;   // A string's NUL is counted.
  bool faulted;  // What follows cannot be read.
};
// The same for as much as there is, or for a string.
Reading read_available(char* to, uint64_t from, size_t size, bool is_string);

}  // namespace stratrace::agent
