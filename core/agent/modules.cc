#include "agent/modules.h"

#include <fcntl.h>
#include <link.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "agent/code.h"
#include "agent/ring.h"
#include "agent/trampolines.h"
#include "agent/usdt.h"

#pragma weak _r_debug

namespace stratrace::agent {
namespace {

using wire::Ask;
using wire::Order;

struct Module {
  const link_map* map;
  uint64_t load_bias;
  Trampolines trampolines;
  std::span<const wire::Patch> patches;  // Kept only if they are to be taken out again.

  void forget_patches() {
    if (!patches.empty()) sys::own(SYS_munmap, patches.data(), patches.size_bytes());
    patches = {};
  }
};

// Changed only while the loader's lock is held, or while no other thread runs; or else under `editor`.
constinit Module modules[8192]{};
size_t module_count;

// Keeps the removal of patches apart from the loader's work. It holds a pid, since a fork can copy it taken.
std::atomic<long> editor;
__thread bool unloading;

bool try_to_edit() {
  const long pid = sys::own(SYS_getpid);
  return editor.exchange(pid) != pid;
}

// False if the patches came out meanwhile.
bool begin_editing() {
  if (!process.settings.attached) return process.on;
  while (!try_to_edit()) sys::own(SYS_sched_yield);
  if (!process.must_leave) editor = 0;
  return process.must_leave;
}

void end_editing() {
  editor = 0;
  leave_if_due();
}

// A program that names _r_debug has a copy of it, in which only the first module is up to date.
const r_debug& loader_state() {
  for (const Elf64_Dyn* entry = _r_debug.r_map->l_ld; entry->d_tag != DT_NULL; ++entry) {
    if (entry->d_tag == DT_DEBUG && entry->d_un.d_ptr != 0)
      return *reinterpret_cast<const r_debug*>(entry->d_un.d_ptr);
  }
  return _r_debug;
}

bool is_vdso(const link_map& map) { return std::string_view(map.l_name).starts_with("linux-vdso"); }

wire::ModuleRole role_of(const link_map& map) {
  using enum wire::ModuleRole;
  if (map.l_ld == _DYNAMIC) return agent;
  if (std::string_view(map.l_name).starts_with(wire::kLibraryFolder)) return adapter;
  return is_vdso(map) ? vdso : library;
}

bool is_known(const link_map* map) {
  return std::any_of(modules, modules + module_count,
                     [&](const Module& module) { return module.map == map; });
}

bool is_loaded(const link_map* wanted) {
  const link_map* map = _r_debug.r_map;
  while (map != nullptr && map != wanted) map = map->l_next;
  return map != nullptr;
}

// One module's exchange with the tracer. Each step carries out an order and reports on it.
class Discussion {
 public:
  Discussion(inject::Connection& tracer, Module& module, bool running)
      : tracer_(tracer), module_(module), running_(running) {}

  bool run() {
    if (!buffer_) return false;
    introduce();
    while (answer_.ok && answer_.reply.order != Order::done) {
      if (answer_.reply.order == Order::resolve) {
        resolve();
      } else if (answer_.reply.order == Order::reserve) {
        reserve();
      } else {
        install();
      }
    }
    if (answer_.ok) raise_semaphores(module_.map, {buffer_.as<uint64_t>(), answer_.payload_size / 8});
    process.has_uprobes |= answer_.ok && answer_.reply.words[1] != 0;
    return answer_.ok && answer_.reply.words[0] != 0;
  }

 private:
  void introduce() {
    const link_map& map = *module_.map;
    const wire::ModuleRole role = role_of(map);
    const char* path = &map == _r_debug.r_map ? "/proc/self/exe" : map.l_name;
    // The file of a module that is running may be gone, so the tracer finds it by other means.
    const sys::Descriptor file(role == wire::ModuleRole::vdso || running_
                                   ? -1
                                   : sys::own(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC));
    answer_ =
        tracer_.ask({.ask = Ask::module,
                     .words = {process.settings.image, map.l_addr, sys::word(map.l_ld), wire::id(role)}},
                    map.l_name, room(), file.get());
  }

  void resolve() {
    const std::span addresses(buffer_.as<uint64_t>(), answer_.payload_size / 8);
    for (uint64_t& address : addresses) address = reinterpret_cast<uint64_t (*)()>(address)();
    report(Ask::resolved, 0, addresses.size());
  }

  void reserve() {
    const auto& words = answer_.reply.words;
    module_.trampolines.give_back();
    module_.trampolines = Trampolines::find_or_reserve(words[0], words[1], words[2], words[3]);
    report(Ask::reserved, module_.trampolines.address, 0);
  }

  // Changes nothing unless all the code is as the tracer expects. A debugger's breakpoint would differ.
  void install() {
    const size_t code_size = answer_.reply.words[0];
    const size_t patch_count = answer_.reply.words[1];
    const sys::Mapping plan(patch_count * sizeof(wire::Patch) + code_size, PROT_READ,
                            MAP_PRIVATE | MAP_POPULATE, answer_.descriptors[0].get());
    if (!plan) return report(Ask::installed, ENOMEM, 0);
    const std::span patches(plan.as<const wire::Patch>(), patch_count);
    size_t differing = 0;
    for (const wire::Patch& patch : patches) {
      if (std::memcmp(reinterpret_cast<const void*>(patch.address), patch.original, patch.size) != 0 &&
          differing < wire::kMaxPayload / 8) {
        buffer_.as<uint64_t>()[differing++] = patch.address;
      }
    }
    long result = 0;
    if (differing == 0) {
      CodeWriter writer;
      result = module_.trampolines.fill(writer, patches.data() + patch_count, code_size);
      if (result == 0 && process.settings.attached) result = remember(patches);
      if (result == 0 && !running_) result = writer.apply(patches);
    }
    report(Ask::installed, -result, differing);
  }

  long remember(std::span<const wire::Patch> patches) {
    sys::Mapping copy(patches.size_bytes());
    if (!copy) return -ENOMEM;
    std::copy(patches.begin(), patches.end(), copy.as<wire::Patch>());
    module_.patches = {copy.release<wire::Patch>(), patches.size()};
    return 0;
  }

  void report(Ask ask, uint64_t word, size_t payload_words) {
    answer_ = tracer_.ask({.ask = ask, .words = {word}}, {buffer_.as(), payload_words * 8}, room());
  }

  [[nodiscard]] std::span<char> room() const { return {buffer_.as(), buffer_.size()}; }

  inject::Connection& tracer_;
  Module& module_;
  bool running_;
  sys::Mapping buffer_{wire::kMaxPayload};
  inject::Answer answer_;
};

bool probe_modules(inject::Connection& tracer, bool running) {
  bool interpreter = false;
  // The vDSO comes last, because other modules' IFUNCs resolve into it.
  for (const bool vdso : {false, true}) {
    for (const link_map* map = _r_debug.r_map; map != nullptr; map = map->l_next) {
      if (is_vdso(*map) != vdso || is_known(map) || module_count == std::size(modules)) continue;
      Module& module = modules[module_count++] = {map, map->l_addr, {}, {}};
      if (!tracer) emit_text(wire::Kind::unseen, wire::id(wire::Unseen::tracer_unreachable), map->l_name);
      interpreter |= tracer && Discussion(tracer, module, running).run();
    }
  }
  return interpreter;
}

void forget_unloaded_modules() {
  for (size_t index = module_count; index-- > 0;) {
    if (is_loaded(modules[index].map)) continue;
    modules[index].trampolines.unmap();
    modules[index].forget_patches();
    release_semaphores(modules[index].map, false);
    modules[index] = modules[--module_count];
  }
}

}  // namespace

bool probe_new_modules(inject::Connection& tracer) { return probe_modules(tracer, false); }

void probe_running_modules(inject::Connection& tracer) {
  // Should the tracer die, the other threads run on, and must not take the patches out half made.
  if (!begin_editing()) return;
  probe_modules(tracer, true);
  end_editing();
}

void probe_new_modules() {
  size_t loaded = 0;
  for (const link_map* map = _r_debug.r_map; map != nullptr; map = map->l_next) ++loaded;
  if (!process.on || loaded == module_count) return;
  const Quiet quiet;
  if (!begin_editing()) return;
  inject::Connection tracer = call_tracer();
  probe_new_modules(tracer);
  end_editing();
}

// The loader says that it is deleting before it unmaps anything, and that it is consistent only after.
void on_loader_change() {
  const auto state = loader_state().r_state;
  if (state == r_debug::RT_DELETE && !unloading) unloading = begin_editing();
  if (state != r_debug::RT_CONSISTENT || !std::exchange(unloading, false)) return;
  forget_unloaded_modules();
  end_editing();
}

bool remove_patches() {
  if (!try_to_edit()) return false;
  const bool due = process.must_leave;
  CodeWriter writer;
  // The loader's come last, because its hook is what holds up an unloading.
  for (const bool loader : {false, true}) {
    for (Module& module : std::span(modules, module_count)) {
      if ((module.load_bias == loader_state().r_ldbase) != loader) continue;
      // A tracer that died early may not have written that hook.
      const bool loaded = is_loaded(module.map) && module.map->l_addr == module.load_bias;
      if (loaded) writer.undo(module.patches);
      release_semaphores(module.map, loaded);
      module.forget_patches();
      module.trampolines.give_back();
    }
  }
  module_count = 0;
  process.must_leave = false;
  editor = 0;
  return due;
}

void name_library(const void* dynamic_section, const char* path) {
  // AddressSanitizer aborts unless it is the first library that has a name.
  for (const link_map* map = _r_debug.r_map; map != nullptr; map = map->l_next) {
    if (std::string_view(map->l_name).contains("asan")) path = "";
  }
  for (link_map* map = _r_debug.r_map; map != nullptr; map = map->l_next) {
    if (map->l_ld == dynamic_section) map->l_name = const_cast<char*>(path);
  }
}

}  // namespace stratrace::agent
