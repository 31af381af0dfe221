// A module's hooks, laid out and assembled.
#pragma once

#include <map>

#include "patcher/layout.h"
#include "patcher/relocatable.h"
#include "wire/usdt.h"

namespace stratrace::patcher {

// Something to do at an instruction.
struct Action {
  enum class Type : uint8_t {
    call,     // Report the call, and have it return through a stub. `value` is the entry record's header.
    hook,     // Call the agent. `value` is its request.
    ret,      // Report a return. The instruction is a `ret`.
    syscall,  // Have the agent make the call. The instruction is a `syscall`.
    divert,   // Send the call to a wire::Diversion's wrapper. `value` is its place in Placement::wrappers.
    usdt,     // Report a hit of `site`, which must outlive the PatchSet.
  };
  Type type;
  uint32_t value = 0;
  const usdt_site* site = nullptr;

  // The native function, if this is a probe at its entry.
  [[nodiscard]] std::optional<uint32_t> function() const {
    if (type == Type::call) return wire::id_of(value);
    const auto hook = static_cast<wire::Hook>(value);
    if (type != Type::hook || (hook != wire::Hook::point && hook != wire::Hook::call_in_place))
      return std::nullopt;
    return value >> (hook == wire::Hook::point ? 8 : 11);
  }

  static Action hook(wire::Hook hook, uint32_t argument = 0) {
    return {Type::hook, static_cast<uint32_t>(hook) | argument << 8};
  }
};

using Actions = std::map<uint64_t, std::vector<Action>>;

class PatchSet {
 public:
  // `code` must outlive this. With `live`, the patches can go in and come out while the code is in use.
  PatchSet(CodeMap& code, Actions actions, std::set<uint64_t> untouchable, bool live = false);

  // The actions that were dropped, because there is no safe way to patch them in.
  [[nodiscard]] const Actions& refused() const { return refused_; }
  [[nodiscard]] bool empty() const { return layout_.windows().empty(); }
  [[nodiscard]] const Relocatable& relocatable() const { return relocatable_; }

  // Where in the trampolines a thread goes on that was stopped at `address`, if that is inside a window. One
  // that is to restart the system call before `address` goes on two bytes further back, as the kernel has it.
  struct Resumption {
    uint32_t offset;
    bool through_gate;  // The restart will be reported.
  };
  [[nodiscard]] std::optional<Resumption> resumption(uint64_t address, bool restarting) const;
  // The probed function that `address` is in, past its entry, if its calls return through a stub.
  [[nodiscard]] std::optional<uint32_t> stubbed_function(uint64_t address) const;

 private:
  friend class Assembler;

  // Where a moved instruction lies in the trampolines: with its actions, and past those that mark a call.
  struct Label {
    uint32_t start;
    uint32_t body;
    uint32_t end;
  };

  CodeMap& code_;
  bool live_;
  Actions actions_;
  Layout layout_;
  Actions refused_;
  std::set<uint64_t> loops_;  // Jumps back to the start of their own function, which are not calls.
  std::map<uint64_t, Label> labels_;
  Relocatable relocatable_;
};

}  // namespace stratrace::patcher
