#include "probes/services.h"

#include <algorithm>

#include "patcher/idioms.h"
#include "wire/glob.h"

namespace stratrace::probes {
namespace {

using patcher::Action;
using wire::Hook;

// These find their caller's module, for $ORIGIN and RTLD_NEXT, from the return address.
constexpr std::string_view kLoaderClients[] = {"dlopen", "dlmopen", "dlsym", "dlvsym"};

// Profilers' hooks, and the unwinder's own frames, which are live while it reports the frames it skips.
constexpr std::string_view kOtherReaders[] = {"*mcount*",         "__fentry__",       "uw_init_context_1*",
                                              "_Unwind_*_Phase2*", "__morestack*", "__x86_*_thunk*"};

}  // namespace

void add_services(const elf::ElfFile& module, patcher::CodeMap& code, bool native, patcher::Actions& actions) {
  const auto at_symbol = [&](std::string_view name, Hook hook) {
    if (const elf::Symbol* symbol = module.find_exported(name)) actions[symbol->address].push_back(Action::hook(hook));
  };
  at_symbol("_dl_debug_state", Hook::loader_changed);
  at_symbol("_dl_catch_exception", Hook::loader_calls);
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

bool is_fragment(std::string_view symbol) {
  return symbol.find(".cold") != std::string_view::npos || symbol == "__start_context" || symbol == "__restore_rt";
}

bool needs_real_caller(std::string_view symbol) {
  return std::find(std::begin(kLoaderClients), std::end(kLoaderClients), symbol) != std::end(kLoaderClients) ||
         std::any_of(std::begin(kOtherReaders), std::end(kOtherReaders),
                     [&](std::string_view glob) { return wire::glob_matches(glob, symbol); });
}

}  // namespace stratrace::probes
