#include "unwind/unwinder.h"

#include <elfutils/libdwfl.h>
#include <fmt/core.h>

#include <algorithm>
#include <unordered_map>

#include "abi/machine.h"
#include "elf/elf_file.h"
#include "support/error.h"
#include "support/text.h"
#include "wire/arena.h"

namespace stratrace::unwind {
namespace {

using stitch::Module;
using stitch::Origin;
using wire::ModuleRole;

constexpr size_t kMaxFrames = 512;
constexpr size_t kMaxSpaces = 32;
constexpr pid_t kThread = 1;  // libdw wants one.

constexpr std::string_view kRunLoops[] = {"Perl_runops_standard", "_PyEval_EvalFrameDefault", "rb_vm_exec"};

}  // namespace

class Unwinder::AddressSpace {
 public:
  explicit AddressSpace(const std::vector<Module>& modules) : session_(dwfl_begin(&kFinders), dwfl_end) {
    // A later module may have taken the place of one that was unloaded.
    std::for_each(modules.rbegin(), modules.rend(), [&](const Module& module) {
      const auto overlaps = [&](const auto& other) {
        return other.second.start < module.end && module.start < other.second.end;
      };
      if (std::any_of(modules_.begin(), modules_.end(), overlaps)) return;
      // libdw takes the descriptor.
      const int file = module.role == ModuleRole::vdso ? elf::copy_of_own_vdso().release() : -1;
      if (Dwfl_Module* reported = dwfl_report_elf(session_.get(), module.path.c_str(), module.path.c_str(),
                                                  file, module.load_bias, true)) {
        modules_[reported] = module;
      }
    });
    dwfl_report_end(session_.get(), nullptr, nullptr);
    dwfl_attach_state(session_.get(), nullptr, kThread, &kReaders, this);
  }

  NativeStack unwind(const Origin& origin) {
    origin_ = &origin;
    stack_ = {};
    stack_.whole = dwfl_getthread_frames(session_.get(), kThread, take_frame, this) == 0 && last_was_known_;
    // An old _start has no rules to say that it is the first frame.
    const auto is_start = [](const NativeFrame& frame) {
      return frame.text.find("`__libc_start_main") != std::string::npos;
    };
    stack_.whole |= std::any_of(stack_.frames.begin(), stack_.frames.end(), is_start);
    return std::move(stack_);
  }

 private:
  static int take_frame(Dwfl_Frame* frame, void* argument) {
    auto& self = *static_cast<AddressSpace*>(argument);
    Dwarf_Addr address = 0;
    Dwarf_Word stack_pointer = 0;
    if (!dwfl_frame_pc(frame, &address, nullptr) || self.stack_.frames.size() == kMaxFrames)
      return DWARF_CB_ABORT;
    if (!self.stack_.frames.empty() &&
        dwfl_frame_reg(frame, machine::kDwarfStackPointer, &stack_pointer) == 0) {
      self.stack_.frames.back().top = stack_pointer;
    }
    self.stack_.frames.push_back(self.describe(address));
    self.last_was_known_ = dwfl_addrmodule(self.session_.get(), address) != nullptr;
    return DWARF_CB_OK;
  }

  // `address` is just past a call or a system call.
  const NativeFrame& describe(uint64_t address) {
    const auto [entry, added] = frames_.try_emplace(address);
    NativeFrame& frame = entry->second;
    if (!added) return frame;
    const auto found = modules_.find(dwfl_addrmodule(session_.get(), address - 1));
    if (found == modules_.end()) return frame = {fmt::format("{:#x}", address)};
    const Module& module = found->second;
    GElf_Off offset = 0;
    GElf_Sym symbol{};
    const char* found_name =
        dwfl_module_addrinfo(found->first, address - 1, &offset, &symbol, nullptr, nullptr, nullptr);
    std::string_view name = found_name != nullptr && offset < symbol.st_size ? found_name : "";
    name = name.substr(0, name.find('@'));
    frame.text = name.empty()
                     ? fmt::format("{}`{:#x}", base_name(module.path), address - module.load_bias)
                     : fmt::format("{}`{}+{:#x}", base_name(module.path), elf::demangled(name), offset + 1);
    frame.own = module.role == ModuleRole::agent || module.role == ModuleRole::adapter;
    frame.runs_scripts =
        module.role == ModuleRole::adapter ||
        std::count(std::begin(kRunLoops), std::end(kRunLoops), name.substr(0, name.find('.'))) != 0;
    return frame;
  }

  static bool read_word(Dwfl* /*session*/, Dwarf_Addr address, Dwarf_Word* word, void* argument) {
    const auto& stack = static_cast<AddressSpace*>(argument)->origin_->stack;
    const auto page = stack.find(address - address % wire::kPageSize);
    if (page == stack.end() || address % wire::kPageSize + sizeof *word > page->second.size()) return false;
    std::memcpy(word, &page->second[address % wire::kPageSize], sizeof *word);
    return true;
  }

  static bool set_registers(Dwfl_Thread* thread, void* argument) {
    const std::vector<uint64_t>& registers = static_cast<AddressSpace*>(argument)->origin_->registers;
    if (registers.size() != std::size(machine::kUnwindingRegisters)) return false;
    for (size_t i = 0; i < registers.size(); ++i)
      dwfl_thread_state_registers(thread, machine::kUnwindingRegisters[i], 1, &registers[i]);
    dwfl_thread_state_register_pc(thread, registers[0]);
    return true;
  }

  static pid_t next_thread(Dwfl* /*session*/, void* argument, void** thread_argument) {
    return std::exchange(*thread_argument, argument) == nullptr ? kThread : 0;
  }

  static constexpr Dwfl_Callbacks kFinders{dwfl_build_id_find_elf, dwfl_build_id_find_debuginfo, nullptr,
                                           nullptr};
  static constexpr Dwfl_Thread_Callbacks kReaders{next_thread,   nullptr, read_word,
                                                  set_registers, nullptr, nullptr};

  std::unique_ptr<Dwfl, decltype(&dwfl_end)> session_;
  std::map<Dwfl_Module*, Module> modules_;
  std::unordered_map<uint64_t, NativeFrame> frames_;
  const Origin* origin_ = nullptr;
  NativeStack stack_;
  bool last_was_known_ = false;
};

Unwinder::Unwinder() = default;
Unwinder::~Unwinder() = default;

void Unwinder::add_module(const Module& module) {
  modules_[{true, module.image}].push_back(module);
  spaces_.erase({true, module.image});
}

void Unwinder::add_program(uint64_t program, const std::string& path, uint64_t entry_point) {
  for (const std::string& candidate : {path, std::string(machine::kLoaderPath)}) {
    try {
      const elf::ElfFile file(File::open_for_reading(candidate));
      const uint64_t bias = entry_point - file.entry_point();
      if (file.has_section(".interp") || bias % wire::kPageSize != 0) continue;
      modules_[{false, program}] = {
          {0, bias, bias + file.extent().start, bias + file.extent().end, ModuleRole::library, candidate}};
      return;
    } catch (const Error&) {
      continue;  // A script, or a path that means nothing here.
    }
  }
}

NativeStack Unwinder::unwind(const Origin& origin) {
  const Key key{origin.image.has_value(), origin.image.value_or(origin.program)};
  if (spaces_.size() == kMaxSpaces && !spaces_.contains(key)) spaces_.clear();
  std::unique_ptr<AddressSpace>& space = spaces_[key];
  if (!space) space = std::make_unique<AddressSpace>(modules_[key]);
  return space->unwind(origin);
}

}  // namespace stratrace::unwind
