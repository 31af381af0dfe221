// The uprobes that stand in where no jump can be placed. Each is set in one process, never for a whole file,
// so a forked child has to ask for its own.
#pragma once

#include <sys/types.h>

#include <map>
#include <memory>
#include <vector>

#include "kernel/kernel_source.h"

namespace stratrace::session {

class Uprobes {
 public:
  struct Site {
    std::shared_ptr<const File> module;
    uint64_t offset;
    uint32_t cookie;
    std::shared_ptr<const usdt_site> usdt;
    uint64_t semaphore_offset;
  };

  Uprobes() = default;
  Uprobes(const Uprobes&) = delete;
  Uprobes& operator=(const Uprobes&) = delete;
  ~Uprobes();

  // Until this is called, none can be set.
  void use(kernel::KernelSource& kernel) { kernel_ = &kernel; }

  // False if it cannot be set.
  bool add(uint64_t image, pid_t pid, const Site& site);
  void inherit(uint64_t image, pid_t child);
  void forget(pid_t pid);

 private:
  using SiteKey = std::pair<uint32_t, uint64_t>;

  bool attach(pid_t pid, const Site& site);

  kernel::KernelSource* kernel_ = nullptr;
  std::map<SiteKey, Site> sites_;
  std::map<uint64_t, std::vector<const Site*>> images_;
  // A uprobe outlasts an exec or a dlclose, and must not be set twice.
  std::map<pid_t, std::map<SiteKey, std::shared_ptr<void>>> attached_;
};

}  // namespace stratrace::session
