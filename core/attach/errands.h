// Having a held thread work for the tracer: load a library, or run one of the agent's errands.
#pragma once

#include "attach/pause.h"
#include "elf/elf_file.h"
#include "wire/errand.h"

namespace stratrace::attach {

// Addresses in the process's libc.
struct Libc {
  uint64_t dlopen = 0;
  uint64_t dlerror = 0;  // 0 before glibc 2.34, whose private dlopen leaves no error behind.
  elf::Extent iterate_modules{};
  uint64_t signal_return = 0;
};

// Loads a copy of `library` that lives in memory, so the process needs no file system at all. The loader's
// list says whether that worked. The thread must be at a safe point, and the others running.
void load_library(const Process& process, HeldThread& thread, const Libc& libc, const File& library,
                  const std::string& name);

// After a failure, so that the program's next dlerror does not report it.
void clear_loader_error(const Process& process, HeldThread& thread, const Libc& libc);

// A signal that the process ignores, for the agent to call the tracer with.
int pick_ignored_signal(pid_t pid);

class Errand {
 public:
  // Starts it.
  Errand(const Process& process, HeldThread& thread, uint64_t agent_entry, const wire::Slip& slip);

  // Waits for the end, and gives the thread its state back. Throws Error if there is no end.
  wire::Outcome finish(const std::function<void(int descriptor)>& take_listener = {});

 private:
  void start() const;

  const Process& process_;
  HeldThread& thread_;
  uint64_t entry_;
  wire::Errand errand_;
  int signal_;
  remote::Loan loan_;
};

}  // namespace stratrace::attach
