#include "probes/services.h"

#include "patcher/idioms.h"
#include "wire/glob.h"

namespace stratrace::probes {
namespace {

using patcher::Action;
using wire::Hook;

// These find their caller's module, for $ORIGIN and RTLD_NEXT, from the return address.
constexpr std::string_view kLoaderClients[] = {"dlopen", "dlmopen", "dlsym", "dlvsym"};

// Profilers' hooks, and the unwinder's own frames, which are live while it reports the frames it skips.
constexpr std::string_view kOtherReaders[] = {"*mcount*", "__fentry__", "uw_init_context_1*",
                                              "_Unwind_*_Phase2*"};

constexpr std::string_view kFragments[] = {"*.cold*", "__start_context", "__restore_rt", "__morestack*",
                                           "__x86_*_thunk*"};

}  // namespace

void add_services(const elf::ElfFile& module, patcher::CodeMap& code, bool native,
                  patcher::Actions& actions) {
  const auto at_symbol = [&](std::string_view name, Hook hook) {
    if (const elf::Symbol* symbol = module.find_exported(name))
      actions[symbol->address].push_back(Action::hook(hook));
  };
  at_symbol("_dl_debug_state", Hook::loader_changed);
  at_symbol("_dl_catch_exception", Hook::loader_calls);
  at_symbol("_dl_find_object", Hook::find_object);
  at_symbol("makecontext", Hook::makecontext);
  at_symbol("swapcontext", Hook::swapcontext);

  std::vector<uint64_t> switches = patcher::find_longjmp_switches(code);
  for (const std::string_view name : {"setcontext", "swapcontext"}) {
    const elf::Symbol* symbol = module.find_exported(name);
    if (symbol == nullptr) continue;
    const std::vector<uint64_t> found = patcher::find_stack_switches(code, symbol->address);
    switches.insert(switches.end(), found.begin(), found.end());
  }
  for (const uint64_t address : switches) actions[address].push_back(Action::hook(Hook::stack_switched));

  // A probed function may tail-call one of these, which would leave a stub as their return address.
  for (const std::string_view name : kLoaderClients) {
    if (native) at_symbol(name, Hook::real_caller);
  }
}

void add_syscalls(patcher::CodeMap& code, const std::vector<uint64_t>& possible, patcher::Actions& actions,
                  std::set<uint64_t>& untouchable) {
  const std::vector<uint64_t> syscalls = patcher::confirm_syscalls(code, possible);
  const patcher::Instructions cancellable = patcher::find_cancellable_syscall(code, syscalls);
  if (!cancellable.empty()) {
    for (const patcher::Instruction& in : cancellable.first(cancellable.size() - 1))
      untouchable.insert(in.address);
    actions[code.function_at(cancellable.front().address).front().address].push_back(
        Action::hook(Hook::before_cancellable));
    actions[cancellable.back().address].push_back(Action::hook(Hook::after_cancellable));
  }
  for (const uint64_t address : syscalls) {
    if (cancellable.empty() || address != cancellable.last(2).front().address)
      actions[address].push_back({Action::Type::syscall});
  }
}

void add_unwinder_services(const elf::ElfFile& module, patcher::Actions& actions) {
  if (const elf::Symbol* find = module.find_exported("_Unwind_Find_FDE"))
    actions[find->address].push_back(Action::hook(Hook::find_rules));
  const elf::Symbol* backtrace = module.find_exported("_Unwind_Backtrace");
  const elf::Symbol* get_address = module.find_exported("_Unwind_GetIP");
  if (backtrace == nullptr || get_address == nullptr) return;
  const auto distance = static_cast<int64_t>(get_address->address - backtrace->address);
  if (std::abs(distance) < 1 << 23)
    actions[backtrace->address].push_back(Action::hook(Hook::backtrace, distance));
}

bool is_fragment(std::string_view symbol) { return wire::any_glob_matches(kFragments, symbol); }

bool needs_real_caller(std::string_view symbol) {
  return wire::any_glob_matches(kLoaderClients, symbol) || wire::any_glob_matches(kOtherReaders, symbol);
}

}  // namespace stratrace::probes
