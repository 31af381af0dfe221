// The modules of a process that has no agent to name them, from its mappings alone.
#include "attach/modules.h"
#include "elf/elf_file.h"
#include "wire/arena.h"

namespace stratrace::attach {

std::vector<MappedFile> mapped_files(pid_t pid) {
  std::vector<MappedFile> files;
  for (const Region& region : regions_of(pid)) {
    const bool vdso = region.path == "[vdso]";
    if (region.offset != 0 || !(vdso || region.path.starts_with('/'))) continue;
    // It may be in another mount namespace.
    const std::string path = vdso ? region.path : fmt::format("/proc/{}/root{}", pid, region.path);
    try {
      const elf::ElfFile file(vdso ? elf::copy_of_own_vdso() : open_regular(path));
      const uint64_t bias = region.start - file.extent().start / wire::kPageSize * wire::kPageSize;
      files.push_back(
          {{bias, 0, region.start, "", path, vdso ? wire::ModuleRole::vdso : wire::ModuleRole::library},
           bias + file.extent().end,
           file.identity()});
    } catch (const Error&) {
      continue;  // A data file.
    }
  }
  return files;
}

}  // namespace stratrace::attach
