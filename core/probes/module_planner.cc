#include "probes/module_planner.h"

#include <fmt/format.h>

#include <algorithm>

#include "abi/machine.h"
#include "patcher/idioms.h"
#include "probes/prototypes.h"
#include "probes/services.h"
#include "probes/stored_plan.h"
#include "support/error.h"
#include "support/text.h"
#include "wire/record.h"
#include "wire/signature.h"

namespace stratrace::probes {
namespace {

using elf::Symbol;
using patcher::Action;
using wire::Hook;

// Of the names for one address, the one that a programmer would have written sorts first.
auto preference(const Candidate& candidate) {
  const Symbol& symbol = candidate.symbol;
  return std::tuple(candidate.address, !candidate.wanted, symbol.type != Symbol::Type::ifunc,
                    !symbol.exported, symbol.superseded, candidate.name.find_first_not_of('_'), symbol.weak,
                    symbol.name.size(), symbol.name);
}

// The other public IFUNCs that came to the same code, as memmove does with memcpy.
std::string aliases_of(std::span<const Candidate* const> names) {
  std::vector<std::string_view> aliases;
  std::set<uint64_t> resolvers{names[0]->symbol.address};
  for (const Candidate* other : names) {
    if (other->symbol.type == Symbol::Type::ifunc && other->symbol.exported &&
        !other->name.starts_with('_') && resolvers.insert(other->symbol.address).second) {
      aliases.push_back(other->name);
    }
  }
  return fmt::format("{}", fmt::join(aliases, " "));
}

// The other names by which a D script asked for the same code, each after a NUL.
std::string synonyms_of(std::span<const Candidate* const> names) {
  std::set<std::string_view> others;
  for (const Candidate* other : names) {
    if (other->wanted) others.insert({other->name, other->symbol.name});
  }
  others.erase(names[0]->name);
  std::string joined;
  for (const std::string_view other : others) {
    if (joined.size() + other.size() < 3072) joined.append(1, '\0').append(other);
  }
  return joined;
}

}  // namespace

bool is_runtime(const ModuleNames& names) { return is_libc(names) || names.front() == machine::kLoaderName; }

std::vector<std::string> list_functions(const std::string& path, const ModuleNames& names,
                                        const std::string& glob) {
  Selection selection(true, {glob});
  FunctionTable functions;
  Notes notes;
  const Goals goals{selection, functions, nullptr, false, notes};
  try {
    return ModulePlanner(std::make_unique<elf::ElfFile>(File::open_for_reading(path)), names, goals)
        .wanted_names();
  } catch (const Error&) {
    return {};  // The session says why, should the module be loaded.
  }
}

std::vector<std::string> ModulePlanner::wanted_names() {
  std::vector<std::string> names;
  for (std::vector<Candidate> all : {functions(), ifuncs_}) {
    std::ranges::sort(all, {}, preference);
    for (size_t i = 0; i < all.size(); ++i) {
      if (all[i].wanted && (i == 0 || all[i].address != all[i - 1].address)) names.push_back(all[i].name);
    }
  }
  return names;
}

ModulePlanner::ModulePlanner(std::unique_ptr<elf::ElfFile> file, ModuleNames names, const Goals& goals)
    : file_(std::move(file)),
      names_(std::move(names)),
      goals_(goals),
      chosen_(goals.selection.in_module(names_)) {
  if (goals_.adapters != nullptr) interpreter_ = recognise_interpreter(*file_);
  if (interpreter_) adapter_ = goals_.adapters->find(interpreter_->abi);
  if (chosen_.wants_static_symbols()) static_symbols_ = file_->static_symbols();
  ifuncs_ = choose(Symbol::Type::ifunc);
  if (std::ranges::none_of(ifuncs_, &Candidate::wanted)) ifuncs_.clear();
  ifuncs_.resize(std::min(ifuncs_.size(), wire::kMaxPayload / sizeof(uint64_t)));
  // A glob has matched even if no plan comes to be made.
  if (goals_.selection.has_globs()) functions();
  if (!name().empty()) usdt_ = goals_.selection.usdt().choose(*file_, names_, goals_.functions);
}

std::vector<Candidate> ModulePlanner::choose(Symbol::Type type) {
  std::vector<Candidate> candidates;
  if (chosen_.empty()) return candidates;
  for (const Symbol& symbol : symbols()) {
    if (symbol.type != type) continue;
    std::string plain = elf::demangled(symbol.name);
    const Wish wish = chosen_.wish_for(symbol.name, plain);
    // IFUNCs that are not wanted may still turn out to be aliases of one that is.
    if (wish.wanted || type == Symbol::Type::ifunc)
      candidates.push_back(
          {symbol.address, symbol, std::move(plain), name(), wish.wanted, is_libc(names_), wish});
  }
  return candidates;
}

const std::vector<Candidate>& ModulePlanner::functions() {
  if (!functions_) functions_ = choose(Symbol::Type::function);
  return *functions_;
}

patcher::CodeMap& ModulePlanner::code(const std::vector<Candidate>& resolved) {
  if (!code_) {
    std::vector<elf::Extent> extents = file_->unwind_extents();
    for (const Symbol& symbol : symbols()) {
      if (symbol.type != Symbol::Type::data)
        extents.push_back({symbol.address, symbol.address + symbol.size});
    }
    for (const Candidate& ifunc : resolved) extents.push_back({ifunc.address, ifunc.address});
    code_.emplace(file_->segments(), std::move(extents));
  }
  return *code_;
}

bool ModulePlanner::patches_syscalls() const {
  return is_libc(names_) || (goals_.inline_syscalls && !possible_syscalls().empty());
}

const std::vector<uint64_t>& ModulePlanner::possible_syscalls() const {
  if (!possible_syscalls_) possible_syscalls_ = patcher::find_possible_syscalls(file_->segments());
  return *possible_syscalls_;
}

ModulePlanner::Key ModulePlanner::key_of(const Particulars& particulars) const {
  std::vector<uint64_t> addresses;
  addresses.reserve(particulars.resolved.size());
  for (const Candidate& ifunc : particulars.resolved) addresses.push_back(ifunc.address);
  return {std::move(addresses), particulars.untouchable, particulars.diverted, patches_syscalls()};
}

const Plan& ModulePlanner::plan(const Particulars& particulars) {
  const auto [entry, added] = plans_.try_emplace(key_of(particulars));
  if (!added) return entry->second;
  std::optional<Plan> stored = stored_plan(entry->first);
  return entry->second = stored ? std::move(*stored) : make_plan(particulars, std::get<bool>(entry->first));
}

std::optional<Plan> ModulePlanner::stored_plan(const Key& key) const {
  const bool usual = is_libc(names_) && goals_.selection.is_default() && !goals_.live && usdt_.empty() &&
                     key == Key({}, {}, {}, true);
  return usual ? restore_plan(goals_.stored_plan, *file_, goals_.functions) : std::nullopt;
}

bool ModulePlanner::is_quick(const Particulars& particulars) {
  constexpr size_t kFewFunctions = 64;
  return plans_.contains(key_of(particulars)) ||
         (!plans_.empty() && !is_runtime(names_) &&
          functions().size() + particulars.resolved.size() < kFewFunctions);
}

Plan ModulePlanner::make_plan(Particulars particulars, bool syscalls) {
  const std::vector<Candidate>& resolved = particulars.resolved;
  std::set<uint64_t>& untouchable = particulars.untouchable;
  std::vector<const Candidate*> candidates;
  for (const auto* list : {&functions(), &resolved}) {
    for (const Candidate& candidate : *list) candidates.push_back(&candidate);
  }
  patcher::Actions services;
  add_unwinder_services(*file_, services);
  if (adapter_) services[interpreter_->start_function].push_back(Action::hook(Hook::interpreter, *adapter_));
  if (adapter_ && interpreter_->run_function)
    services[*interpreter_->run_function].push_back(Action::hook(Hook::script_start));
  for (uint32_t index = 0; index < particulars.diverted.size(); ++index)
    services[particulars.diverted[index]].push_back({Action::Type::divert, index});
  if (candidates.empty() && services.empty() && usdt_.empty() && !syscalls && !is_runtime(names_)) return {};
  if (file_->has_text_relocations() || file_->has_section(".gopclntab")) {
    goals_.notes.add(file_->has_text_relocations()
                         ? "not probed: {}, whose code the loader rewrites; build it with -fPIC"
                         : "not probed: {}, because Go code runs on stacks that a probe would break",
                     printable(name()));
    return {};
  }
  patcher::CodeMap& map = code(resolved);
  std::sort(candidates.begin(), candidates.end(),
            [](const Candidate* a, const Candidate* b) { return preference(*a) < preference(*b); });

  if (is_runtime(names_)) add_services(*file_, map, goals_.selection.enabled(), services);
  if (syscalls) add_syscalls(map, possible_syscalls(), services, untouchable);
  add_usdt_probes(map, services);

  // A function with a `ret` that cannot be patched needs another kind of probe, and so another try.
  std::set<uint64_t> unpatchable;
  while (true) {
    patcher::Actions actions = services;
    for (auto first = candidates.begin(); first != candidates.end();) {
      const auto last = std::find_if(first, candidates.end(), [&](const Candidate* other) {
        return other->address != (*first)->address;
      });
      if ((*first)->wanted) add_probe({first, last}, unpatchable, actions);
      first = last;
    }
    auto set = std::make_shared<patcher::PatchSet>(map, std::move(actions), untouchable, goals_.live);
    const size_t known = unpatchable.size();
    for (const auto& [address, list] : set->refused()) {
      if (list.size() == 1 && list[0].type == Action::Type::ret) unpatchable.insert(address);
    }
    if (unpatchable.size() != known) continue;
    Plan made{.set = set, .leftovers = leftovers_of(set->refused(), candidates)};
    finish_usdt_probes(services, set->refused(), made);
    if (!set->empty()) made.patches = {set, &set->relocatable()};
    return made;
  }
}

std::vector<Leftover> ModulePlanner::leftovers_of(const patcher::Actions& refused,
                                                  std::span<const Candidate* const> candidates) {
  std::vector<Leftover> leftovers;
  for (const auto& [address, actions] : refused) {
    for (const Action& action : actions) {
      if (action.type == Action::Type::usdt) continue;
      const std::optional<uint32_t> id = action.function();
      if (!id) {
        goals_.notes.add("not seen: what happens at {}, where no jump can be placed safely",
                         printable(fmt::format("{}+{:#x}", name(), address)));
        continue;
      }
      const Candidate* function =
          *std::partition_point(candidates.begin(), candidates.end(),
                                [at = address](const Candidate* other) { return other->address < at; });
      // The kernel's return probes keep a shadow stack, so only a function that is one `ret` gets a return.
      const patcher::Instruction* first = code_->covering(address);
      const bool whole =
          action.type == Action::Type::call && first != nullptr && first->flow == patcher::Flow::ret;
      leftovers.push_back({fmt::format("{}:{}", name(), function->name), file_->file_offset(address),
                           whole ? action.value : wire::header(wire::Kind::native_point, *id)});
    }
  }
  return leftovers;
}

void ModulePlanner::add_probe(std::span<const Candidate* const> names, const std::set<uint64_t>& unpatchable,
                              patcher::Actions& actions) {
  const Candidate& best = *names[0];
  const auto any_name = [&](auto test) {
    return std::any_of(names.begin(), names.end(),
                       [&](const Candidate* other) { return test(other->symbol.name); });
  };
  // An old _start has no unwinding rules to give it away.
  const auto is_start = [](std::string_view symbol) { return symbol == "_start"; };
  const elf::StackState state = any_name(is_fragment) ? elf::StackState::mid_frame
                                : any_name(is_start)  ? elf::StackState::outermost
                                                      : file_->stack_state(best.address);
  const bool in_place = state == elf::StackState::outermost || any_name(needs_real_caller);
  // Should such a function leave by a jump, the stitcher finds its frame gone at the next call.
  std::vector<uint64_t> returns;
  if (in_place && state == elf::StackState::just_called)
    returns = patcher::find_returns(*code_, best.address);
  const bool point =
      state == elf::StackState::mid_frame ||
      std::any_of(returns.begin(), returns.end(), [&](uint64_t at) { return unpatchable.contains(at); });

  const std::string_view signature = best.in_libc ? libc_signature(best.name) : "";
  const uint32_t id = goals_.functions.intern(
      {in_place ? wire::NativeTraits::kNoStub : 0,
       fmt::format("{}{}{}{}{}{}{}{}", best.name.substr(0, 4096), '\0', best.module, '\0', signature, '\0',
                   aliases_of(names), goals_.selection.is_for_script() ? synonyms_of(names) : "")});
  if (id == 0)
    return goals_.notes.add(
        "not probed: some functions of {}, past the limit of two million; narrow --native",
        printable(name()));

  Wish wish{true, goals_.selection.wants_nothing_more() ? 0 : wire::captured_arguments(signature)};
  for (const Candidate* other : names) wish.add(other->wish);
  const size_t arguments = wish.arguments;
  if (wish.stack) actions[best.address].push_back(Action::hook(Hook::stack));
  if (wish.copy_lists != 0 && !point)
    actions[best.address].push_back(Action::hook(Hook::copy, wish.copy_lists));
  if (point) {
    actions[best.address].push_back(Action::hook(Hook::point, id));
  } else if (in_place) {
    actions[best.address].push_back(Action::hook(Hook::call_in_place, id << 3 | arguments));
    for (const uint64_t address : returns) actions[address].push_back({Action::Type::ret});
  } else {
    actions[best.address].push_back(
        {Action::Type::call, wire::header(wire::Kind::native_entry, id, 1 + arguments)});
  }
}

}  // namespace stratrace::probes
