#include "session/running_process.h"

#include <fstream>
#include <sstream>

#include "elf/elf_file.h"

namespace stratrace::session {

RunningProcess::RunningProcess(pid_t pid) { adopt(pid); }

void RunningProcess::add_notes(Notes& notes) const {
  notes.add(
      "not seen: the script functions behind a running process's calls; launch it under stratrace for those");
}

void RunningProcess::report_modules(collect::Collector& collector) const {
  std::ifstream maps(fmt::format("/proc/{}/maps", pid()));
  for (std::string line; std::getline(maps, line);) {
    std::istringstream fields(line);
    uint64_t start = 0;
    uint64_t offset = 0;
    std::string other;
    std::string path;
    std::getline(fields >> std::hex >> start >> other >> other >> offset >> other >> other >> std::ws, path);
    const bool vdso = path == "[vdso]";
    // Opening a device could have effects.
    if (offset != 0 || !(vdso || path.starts_with('/')) || path.starts_with("/dev/")) continue;
    // It may be in another mount namespace.
    if (!vdso) path = fmt::format("/proc/{}/root{}", pid(), path);
    try {
      const elf::ElfFile module(vdso ? elf::copy_of_own_vdso() : File::open_for_reading(path));
      const uint64_t bias = start - module.extent().start / wire::kPageSize * wire::kPageSize;
      const auto role = vdso ? wire::ModuleRole::vdso : wire::ModuleRole::library;
      collector.add_module({0, bias, start, bias + module.extent().end, wire::id(role)},
                           path + '\0' + module.build_id());
    } catch (const Error&) {
      continue;  // A data file.
    }
  }
}

}  // namespace stratrace::session
