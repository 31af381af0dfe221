// Carrying the agent across an exec. The tracer's launcher and the agent's exec hook both use this, so it
// calls no libc and is safe in a vfork child.
#pragma once

#include <optional>

#include "inject/connection.h"
#include "wire/record.h"

namespace stratrace::inject {

// The arguments of execveat, which covers execve too.
struct Program {
  int folder;
  const char* path;
  int flags;
};

// Everything that an exec needs in order to load the agent: two inherited descriptors, and the caller's
// environment with two more entries, which the agent removes before any of the program's code runs. A program
// that would not load the agent would be left with them, so it gets neither.
class Injection {
 public:
  // `storage` holds the new environment; in a vfork child it must outlive this object's stack frame.
  Injection(const wire::Rendezvous& rendezvous, const Program& program, const char* const* environment,
            sys::Mapping& storage);

  // The environment to exec with, or null to leave the exec as it is.
  [[nodiscard]] const char* const* environment() const { return environment_; }
  // Why the agent will not be there. Empty too when the exec is bound to fail.
  [[nodiscard]] std::optional<wire::Unseen> refusal() const { return refusal_; }

 private:
  bool connect(const wire::Rendezvous& rendezvous);

  sys::Descriptor socket_;
  sys::Descriptor library_;
  const char* const* environment_ = nullptr;
  std::optional<wire::Unseen> refusal_;
};

// Undoes the above in the new image, and returns the socket. `environment` is the kernel's own array.
sys::Descriptor take_injection(char** environment);

}  // namespace stratrace::inject
