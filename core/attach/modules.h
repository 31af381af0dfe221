// The modules that a running process has loaded, and their files, wherever those have gone.
#pragma once

#include <memory>

#include "attach/process.h"
#include "wire/record.h"

namespace stratrace::attach {

struct LoadedModule {
  uint64_t load_bias;
  uint64_t dynamic_section;  // As loaded. It tells modules apart.
  uint64_t start = 0;        // Of its first page.
  std::string name;          // The loader's; empty for the program.
  std::string path;          // Of its file, for the tracer, if that is still there.
  wire::ModuleRole role = wire::ModuleRole::library;
};

// What the names of the memory files that hold Stratrace's own libraries start with.
inline constexpr std::string_view kOwnMemoryFile = "stratrace-";

struct LoaderState {
  std::vector<LoadedModule> modules;  // With only their addresses.
  std::vector<uint64_t> names;
  bool consistent = false;
};

// Where the loader keeps its list. Throws a Refusal if there is no loader; 0 if it has yet to start the list.
uint64_t find_loader_state(const Process& process);
LoaderState read_loader_state(const Process& process, uint64_t address);
// With all their fields.
std::vector<LoadedModule> describe_modules(const Process& process, const LoaderState& state,
                                           const std::vector<Region>& regions);

struct MappedFile {
  LoadedModule module;
  uint64_t end;
  std::string identity;
};
// This needs no loader, and no ptrace.
std::vector<MappedFile> mapped_files(pid_t pid);

// Not open unless it is a regular file. The process chooses what is at its paths, and opening a device or a
// pipe has effects.
File open_regular(const std::string& path);
// Whether the module's first page, with its headers and build id, is that of `file`.
bool was_loaded_from(const Process& process, const LoadedModule& module, const File& file);
// The file that it was loaded from, or else one rebuilt from its memory.
File open_module(const Process& process, const LoadedModule& module, const std::vector<Region>& regions);
File rebuild_from_memory(const Process& process, const LoadedModule& module);

}  // namespace stratrace::attach
