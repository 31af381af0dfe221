// Stacks, and the names of addresses.
#include <fmt/core.h>

#include "d/machine.h"
#include "d/stack_source.h"
#include "d/subroutine.h"

namespace stratrace::d {
namespace {

using In = const Arguments&;

// A script that gives a count expects a cut. One that the option makes is marked.
uint64_t stack_of(Machine& m, In given, StackSource::Frames frames, uint64_t usual, std::string_view option) {
  const bool counted = given.integer(0) > 0;
  const size_t count = std::min<uint64_t>(frames.size(), counted ? given[0] : usual);
  const size_t indent = m.options().stack_indent;
  std::string text;
  for (const std::string_view frame : frames.first(count))
    text.append(indent, ' ').append(frame).push_back('\n');
  if (!counted && count < frames.size())
    text.append(indent, ' ').append(fmt::format("(cut at {})\n", option));
  return m.memory().keep_whole(text);
}

uint64_t user_stack(Machine& m, In given) {
  return stack_of(m, given, m.world().stacks->user_frames(m.firing()), m.options().user_frames,
                  "ustackframes");
}

uint64_t kernel_stack(Machine& m, In given) {
  return stack_of(m, given, m.world().stacks->kernel_frames(m.firing()), m.options().kernel_frames,
                  "stackframes");
}

enum class Part : uint8_t { module, function };

// What has no name is its module's, so that a stripped function's addresses count as one.
template <bool kUser, Part kPart>
uint64_t symbol(Machine& m, In address) {
  StackSource& source = *m.world().stacks;
  const auto [module, name] =
      kUser ? source.user_symbol(m.firing(), address[0]) : source.kernel_symbol(address[0]);
  return m.memory().keep_whole(module.empty()          ? fmt::format("{:#x}", address[0])
                               : kPart == Part::module ? module
                                                       : module + '`' + name);
}

constexpr uint32_t kWholeStack = kUserStack | kScriptFrames;

constexpr Subroutine kStackSubroutines[] = {
    {"ustack", "stack", "|ii", user_stack, kWholeStack},
    {"jstack", "stack", "|ii", user_stack, kWholeStack},
    {"stack", "stack", "|i", kernel_stack, kKernelStack},
    {"ufunc", "symbol", "p", symbol<true, Part::function>, kSymbols},
    {"usym", "symbol", "p", symbol<true, Part::function>, kSymbols},
    {"umod", "symbol", "p", symbol<true, Part::module>, kSymbols},
    {"func", "symbol", "p", symbol<false, Part::function>, kKernelStack},
    {"sym", "symbol", "p", symbol<false, Part::function>, kKernelStack},
    {"mod", "symbol", "p", symbol<false, Part::module>, kKernelStack},
};

constexpr Subroutine kStackVariables[] = {
    {"ucaller", "uint64_t", "", [](Machine& m, In) { return m.world().stacks->caller(m.firing()); },
     kUserStack | kSymbols},
};

}  // namespace

std::span<const Subroutine> stack_subroutines() { return kStackSubroutines; }
std::span<const Subroutine> stack_variables() { return kStackVariables; }

}  // namespace stratrace::d
