#include "attach/modules.h"

#include <fcntl.h>
#include <link.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <map>

#include "abi/machine.h"
#include "support/text.h"
#include "wire/arena.h"

namespace stratrace::attach {
namespace {

constexpr size_t kMaxModules = 8192;
constexpr size_t kMaxEntries = 1024;

std::map<uint64_t, uint64_t> auxiliary_vector(pid_t pid) {
  const std::string bytes = proc_text(pid, "auxv");
  std::map<uint64_t, uint64_t> values;
  for (size_t at = 0; at + sizeof(Elf64_auxv_t) <= bytes.size(); at += sizeof(Elf64_auxv_t)) {
    Elf64_auxv_t entry;
    std::memcpy(&entry, &bytes[at], sizeof entry);
    values[entry.a_type] = entry.a_un.a_val;
  }
  return values;
}

}  // namespace

File open_regular(const std::string& path) {
  const File place(open(path.c_str(), O_PATH | O_CLOEXEC));
  struct stat status{};
  if (fstat(place.descriptor(), &status) != 0 || !S_ISREG(status.st_mode)) return {};
  return File(open(fmt::format("/proc/self/fd/{}", place.descriptor()).c_str(), O_RDONLY | O_CLOEXEC));
}

uint64_t find_loader_state(const Process& process) {
  std::map<uint64_t, uint64_t> values = auxiliary_vector(process.pid());
  if (values.size() <= 1) return 0;  // It is in the middle of an exec.
  std::map<uint32_t, uint64_t> segments;
  for (size_t i = 0; i < std::min(values[AT_PHNUM], kMaxEntries); ++i) {
    if (const auto header = process.read<Elf64_Phdr>(values[AT_PHDR] + i * sizeof(Elf64_Phdr)))
      segments[header->p_type] = header->p_vaddr;
  }
  if (values[AT_PHENT] == sizeof(Elf64_Phdr) && !segments.contains(PT_INTERP))
    throw Refusal(Refusal::Cause::unsuitable, "it is linked statically");
  const uint64_t bias = values[AT_PHDR] - segments[PT_PHDR];
  if (base_name(process.read_text(bias + segments[PT_INTERP])) != machine::kLoaderName)
    throw Refusal(Refusal::Cause::unsuitable, "it is not an x86-64 glibc program");
  for (size_t i = 0; i < kMaxEntries; ++i) {
    const auto entry = process.read<Elf64_Dyn>(bias + segments[PT_DYNAMIC] + i * sizeof(Elf64_Dyn));
    if (!entry || entry->d_tag == DT_NULL) break;
    if (entry->d_tag == DT_DEBUG) return entry->d_un.d_ptr;
  }
  throw Refusal(Refusal::Cause::unsuitable, "its executable does not lead to the loader's list of libraries");
}

LoaderState read_loader_state(const Process& process, uint64_t address) {
  const std::optional<r_debug> head = process.read<r_debug>(address);
  if (!head) return {};
  LoaderState state;
  auto next = reinterpret_cast<uint64_t>(head->r_map);
  while (const std::optional<link_map> map =
             state.modules.size() < kMaxModules ? process.read<link_map>(next) : std::nullopt) {
    state.modules.push_back({map->l_addr, reinterpret_cast<uint64_t>(map->l_ld)});
    state.names.push_back(reinterpret_cast<uint64_t>(map->l_name));
    next = reinterpret_cast<uint64_t>(map->l_next);
  }
  state.consistent = head->r_state == r_debug::RT_CONSISTENT && next == 0 && !state.modules.empty();
  return state;
}

std::vector<LoadedModule> describe_modules(const Process& process, const LoaderState& state,
                                           const std::vector<Region>& regions) {
  const bool same_root = shares_namespace(process.pid(), "mnt");
  std::vector<LoadedModule> modules = state.modules;
  for (size_t index = 0; index < modules.size(); ++index) {
    LoadedModule& module = modules[index];
    module.name = index == 0 ? "" : process.read_text(state.names[index]);
    const Region* data = region_at(regions, module.dynamic_section);
    if (data == nullptr) continue;
    const Region* first = data;
    while (first != regions.data() && (first->offset != 0 || first->inode != data->inode)) --first;
    module.start = first->start;
    module.path = same_root || !data->path.starts_with('/')
                      ? data->path
                      : fmt::format("/proc/{}/root{}", process.pid(), data->path);
    if (data->path == "[vdso]") module.role = wire::ModuleRole::vdso;
    if (data->path.starts_with(fmt::format("/memfd:{}", kOwnMemoryFile)))
      module.role = wire::ModuleRole::adapter;
  }
  return modules;
}

bool was_loaded_from(const Process& process, const LoadedModule& module, const File& file) {
  // A small library may have its code in the same page, and that may be patched.
  std::array<char, 1024> in_memory{};
  std::array<char, 1024> in_file{};
  return process.read(module.start, in_memory) &&
         pread(file.descriptor(), in_file.data(), in_file.size(), 0) > 0 && in_memory == in_file;
}

File open_module(const Process& process, const LoadedModule& module, const std::vector<Region>& regions) {
  const Region* first = region_at(regions, module.start);
  if (first == nullptr) throw Error("it is not mapped");
  // The first needs root, and is right whatever has become of the file's name.
  for (const std::string& path :
       {fmt::format("/proc/{}/map_files/{:x}-{:x}", process.pid(), first->start, first->end),
        module.name.empty() ? fmt::format("/proc/{}/exe", process.pid()) : module.path,
        // A provider made at run time is a memory file, which the loader knows by its descriptor.
        fmt::format("/proc/{}/fd/{}", process.pid(), base_name(module.name))}) {
    if (File file = open_regular(path); file && was_loaded_from(process, module, file)) return file;
  }
  return rebuild_from_memory(process, module);
}

}  // namespace stratrace::attach
