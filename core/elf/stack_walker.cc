#include "elf/stack_walker.h"

#include <elfutils/libdwfl.h>

#include <cstring>
#include <utility>

#include "elf/frame_rules.h"

namespace stratrace::elf {
namespace {

constexpr size_t kMaxFrames = 2048;
constexpr pid_t kThread = 1;  // libdw wants one.

constexpr Dwfl_Callbacks kFinders{dwfl_build_id_find_elf, dwfl_build_id_find_debuginfo, nullptr, nullptr};

int take_frame(Dwfl_Frame* frame, void* argument) {
  auto& frames = *static_cast<std::vector<StackWalker::Frame>*>(argument);
  Dwarf_Addr address = 0;
  Dwarf_Word stack_pointer = 0;
  if (!dwfl_frame_pc(frame, &address, nullptr) || frames.size() == kMaxFrames) return DWARF_CB_ABORT;
  if (!frames.empty() && dwfl_frame_reg(frame, machine::kDwarfStackPointer, &stack_pointer) == 0)
    frames.back().top = stack_pointer;
  frames.push_back({address});
  return DWARF_CB_OK;
}

// `read` for `__libc_read`.
const char* public_name(Dwfl_Module* module, const char* name, uint64_t address) {
  if (name[0] != '_' || name[1] == 'Z') return name;
  const int count = dwfl_module_getsymtab(module);
  for (int i = dwfl_module_getsymtab_first_global(module); i < count; ++i) {
    GElf_Sym symbol{};
    GElf_Addr start = 0;
    const char* alias = dwfl_module_getsym_info(module, i, &symbol, &start, nullptr, nullptr, nullptr);
    if (alias != nullptr && start == address && symbol.st_size != 0 && alias[0] != '_' &&
        (name[0] == '_' || std::strlen(alias) < std::strlen(name))) {
      name = alias;
    }
  }
  return name;
}

}  // namespace

struct StackWalker::Callbacks {
  static pid_t next_thread(Dwfl* /*session*/, void* walker, void** thread_argument) {
    return std::exchange(*thread_argument, walker) == nullptr ? kThread : 0;
  }

  static bool read_word(Dwfl* /*session*/, Dwarf_Addr address, Dwarf_Word* word, void* walker) {
    return (*static_cast<StackWalker*>(walker)->read_)(address, *word);
  }

  static bool set_registers(Dwfl_Thread* thread, void* walker) {
    const std::span<const uint64_t> registers = static_cast<StackWalker*>(walker)->registers_;
    if (registers.size() != std::size(machine::kUnwindingRegisters)) return false;
    for (size_t i = 0; i < registers.size(); ++i)
      dwfl_thread_state_registers(thread, machine::kUnwindingRegisters[i], 1, &registers[i]);
    dwfl_thread_state_register_pc(thread, registers[0]);
    return true;
  }

  static constexpr Dwfl_Thread_Callbacks kAll{next_thread,   nullptr, read_word,
                                              set_registers, nullptr, nullptr};
};

StackWalker::StackWalker(std::vector<Module> modules)
    : session_(dwfl_begin(&kFinders), dwfl_end), rules_(std::make_unique<FrameRules>(session_.get())) {
  for (Module& module : modules) {
    // libdw takes the descriptor if it succeeds.
    if (dwfl_report_elf(session_.get(), module.path.c_str(), module.path.c_str(), module.file.descriptor(),
                        module.load_bias, true) != nullptr) {
      module.file.release();
    }
  }
  dwfl_report_end(session_.get(), nullptr, nullptr);
  dwfl_attach_state(session_.get(), nullptr, kThread, &Callbacks::kAll, this);
}

StackWalker::~StackWalker() = default;

StackWalker::Walk StackWalker::walk(std::span<const uint64_t> registers, const Reader& read) {
  if (std::optional<Walk> walk = rules_->walk(registers, read, kMaxFrames)) return std::move(*walk);
  registers_ = registers;
  read_ = &read;
  Walk walk;
  walk.whole = dwfl_getthread_frames(session_.get(), kThread, take_frame, &walk.frames) == 0 &&
               !walk.frames.empty() && dwfl_addrmodule(session_.get(), walk.frames.back().address) != nullptr;
  return walk;
}

StackWalker::Place StackWalker::place_of(uint64_t address) const {
  Dwfl_Module* module = dwfl_addrmodule(session_.get(), address);
  GElf_Off offset = 0;
  GElf_Sym symbol{};
  const char* found = dwfl_module_addrinfo(module, address, &offset, &symbol, nullptr, nullptr, nullptr);
  if (found == nullptr || offset >= symbol.st_size) return {};
  const std::string_view name = public_name(module, found, address - offset);
  return {name.substr(0, name.find('@')), offset};
}

}  // namespace stratrace::elf
