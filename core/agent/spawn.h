// Following fork, vfork, clone and exec.
#pragma once

#include "gates/gates.h"

namespace stratrace::agent {

// The two sides of a clone-like call, which the trampoline makes in place. If before_spawn() returns true,
// after_spawn() must run in the parent and in the child.
bool before_spawn(long number, const Registers::Arguments& arguments);
void after_spawn(long result);

// Makes an execve or execveat, arranging for the new image to load the agent. Returns only on failure.
long exec_with_agent(long number, Registers::Arguments arguments);

}  // namespace stratrace::agent
