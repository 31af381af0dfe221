#include "patcher/patch_set.h"

#include <algorithm>
#include <cstring>

#include "patcher/unwinding_rules.h"

namespace stratrace::patcher {
namespace {

constexpr uint64_t kSyscallSize = 2;

// At one address: what must see the caller's own frame, the probe, other hooks, and last what stands for the
// instruction itself.
int turn_of(const Action& action) {
  if (action.function()) return 1;
  if (action.type == Action::Type::usdt) return 2;
  if (action.type != Action::Type::hook) return 3;
  const auto hook = static_cast<wire::Hook>(action.value);
  return hook == wire::Hook::backtrace || hook == wire::Hook::find_object || hook == wire::Hook::find_rules ||
                 hook == wire::Hook::real_caller || hook == wire::Hook::stack || hook == wire::Hook::copy
             ? 0
             : 2;
}

}  // namespace

// Writes a PatchSet's trampolines, which open with a header and close with a pool of 64-bit constants and
// their unwinding rules. The code must agree with the frames in gates/gates.h.
class Assembler {
 public:
  explicit Assembler(PatchSet& set) : set_(set), out_(set.relocatable_), code_(out_.unplaced.trampolines) {}

  void run() {
    code_.append(sizeof(wire::TrampolinesHeader), '\0');
    for (const auto& [start, window] : set_.layout_.windows()) emit_window(window);
    for (const auto& [operand, in] : moved_branches_) {
      const auto label = set_.labels_.find(in->target);
      if (label == set_.labels_.end()) {
        point_at_module(operand, operand + 4, in->target);
      } else {
        point_at(operand, operand + 4,
                 set_.loops_.contains(in->address) ? label->second.body : label->second.start);
      }
    }
    align(8);
    for (const auto& [operand, value, relocations] : constants_) {
      point_at(operand, operand + 4, offset());
      relocations->push_back(offset());
      append(value);
    }
    append_unwinding_rules(out_.unplaced.landmarks, code_, out_.addresses_in_module);
    std::ranges::sort(out_.unplaced.patches, {}, &wire::Patch::address);
  }

 private:
  struct Constant {
    uint32_t operand;
    uint64_t value;
    std::vector<uint32_t>* relocations;
  };

  void emit_window(const Window& window) {
    align(16);
    if (window.relay) patch(window.start(), 0xeb, kShortJumpSize, *window.relay);
    patch(window.relay.value_or(window.start()), 0xe9, kJumpSize, offset());
    for (const Instruction& in : window.instructions) emit_instruction(in);
    const Instruction& last = window.instructions.back();
    if (last.is_call()) return;
    landmark(last.end());
    branch({0xe9}, 0);
    point_at_module(offset() - 4, offset(), last.end());
  }

  void landmark(uint64_t original, uint64_t pushed = 0) {
    standing_for_ = original;
    out_.unplaced.landmarks.push_back({offset(), original, pushed});
  }
  void pushed(uint64_t bytes) { landmark(standing_for_, bytes); }

  void emit_instruction(const Instruction& in) {
    PatchSet::Label label{offset(), offset(), 0};
    landmark(in.address);
    bool replaced = false;
    if (const auto actions = set_.actions_.find(in.address); actions != set_.actions_.end()) {
      for (const Action& action : actions->second) {
        emit_action(action, in);
        replaced |= action.type == Action::Type::ret || action.type == Action::Type::syscall;
        if (!replaced) label.body = offset();
      }
    }
    if (!replaced) emit_moved(in);
    label.end = offset();
    set_.labels_.emplace_hint(set_.labels_.end(), in.address, label);
  }

  void emit_action(const Action& action, const Instruction& in) {
    switch (action.type) {
      case Action::Type::call: emit_call(action.value); break;
      case Action::Type::hook: call_agent(offsetof(wire::Gates, hook), action.value, in); break;
      case Action::Type::ret: branch({0xff, 0x25}, offsetof(wire::Gates, exit)); break;
      case Action::Type::syscall: emit_syscall(in); break;
      case Action::Type::usdt: emit_usdt(*action.site, in); break;
      case Action::Type::divert: emit_diversion(action.value); break;
    }
  }

  void emit_call(uint32_t header) {
    constexpr size_t kSize = 6 + 5 + 6;
    push_constant(offset() + kSize, out_.addresses_in_trampolines);  // The body, which follows.
    pushed(8);
    push_immediate(header);
    pushed(16);
    branch({0xff, 0x25}, offsetof(wire::Gates, entry));
    pushed(0);
  }

  // The site's description lies in the code, and is jumped over.
  void emit_usdt(const usdt_site& site, const Instruction& in) {
    constexpr size_t kUpToReturn = 5 + 6 + 5 + 6;  // In call_agent().
    branch({0xe9}, 0);
    const size_t jump = code_.size();
    align(alignof(usdt_site));
    const size_t size = offsetof(usdt_site, operands) + site.argument_count * sizeof(usdt_operand);
    code_.append(bytes_of(site).substr(0, size));
    point_at(jump - 4, jump, offset());
    call_agent(offsetof(wire::Gates, hook), Action::hook(wire::Hook::usdt, size + kUpToReturn).value, in);
  }

  void emit_diversion(size_t wrapper) {
    bytes({0x48, 0x8d, 0x35, 6, 0, 0, 0});  // lea body(%rip), %rsi
    bytes({0xff, 0x25});
    refer_to_constant(wrapper, out_.wrapper_numbers);
  }

  // The agent answers in rcx, which a system call destroys anyway.
  void emit_syscall(const Instruction& in) {
    const size_t top = code_.size();
    call_agent(offsetof(wire::Gates, syscall), Action::hook(wire::Hook::syscall).value, in);
    const size_t start = code_.size();
    bytes({0xe3, 0,       // jrcxz done
           0xe2, 4,       // loop  1f
           0x0f, 0x05,    // syscall
           0xeb, 0,       // jmp   done
           0x0f, 0x05});  // 1: syscall
    call_agent(offsetof(wire::Gates, syscall), Action::hook(wire::Hook::after_syscall).value, in);
    // The last two bytes stand for the `syscall` to a thread that is moved here in the middle of one.
    if (set_.live_) bytes({0xeb, 2, 0xeb, static_cast<uint8_t>(top - code_.size() - 4)});
    for (const size_t operand : {start + 1, start + 7})
      code_[operand] = static_cast<char>(code_.size() - operand - 1);
  }

  void call_agent(size_t gate, uint32_t request, const Instruction& in) {
    bytes({0x48, 0x8d, 0x64, 0x24, 0x80});  // lea -128(%rsp), %rsp: the red zone may be in use
    pushed(128);
    push_constant(in.address + 1,
                  out_.addresses_in_module);  // Unwinders look one byte before a return address.
    pushed(136);
    push_immediate(request);
    pushed(144);
    branch({0xff, 0x15}, gate);
    bytes({0x48, 0x8d, 0xa4, 0x24, 0x90, 0, 0, 0});  // lea 144(%rsp), %rsp
    pushed(0);
  }

  void emit_moved(const Instruction& in) {
    // A call keeps its return address, for the sake of unwinders and of callees that read it.
    if (in.is_call()) {
      push_constant(in.end(), out_.addresses_in_module);
      pushed(8);
    }
    const uint8_t short_opcode = in.size >= 2 ? in.bytes[in.size - 2] : 0;
    switch (in.flow) {
      case Flow::call:
      case Flow::jump: return move_branch({0xe9}, in);
      case Flow::conditional_jump: {
        const uint8_t opcode = in.size >= 6 ? in.bytes[in.size - 5] : short_opcode;
        return move_branch({0x0f, static_cast<uint8_t>(0x80 | (opcode & 15))}, in);
      }
      case Flow::counted_jump:
        code_.append(reinterpret_cast<const char*>(in.bytes), in.size - 1);
        bytes({2, 0xeb, kJumpSize});
        return move_branch({0xe9}, in);
      default: break;
    }
    const size_t start = code_.size();
    code_.append(reinterpret_cast<const char*>(in.bytes), in.size);
    if (in.flow == Flow::indirect_call) code_[start + in.modrm_offset] ^= 0x30;  // /2, call, becomes /4, jmp
    if (in.rip_offset != 0) point_at_module(start + in.rip_offset, offset(), in.target);
  }

  // Its target may yet be moved too.
  void move_branch(std::initializer_list<uint8_t> opcode, const Instruction& in) {
    branch(opcode, 0);
    moved_branches_.emplace_back(offset() - 4, &in);
  }

  void patch(uint64_t address, uint8_t opcode, uint8_t size, uint64_t target) {
    wire::Patch& made = out_.unplaced.patches.emplace_back(wire::Patch{address, size, {}, {opcode}});
    std::memcpy(made.original, set_.code_.bytes_from(address).data(), size);
    const uint64_t displacement = target - address - size;
    std::memcpy(made.replacement + 1, &displacement, size - 1);
  }

  void push_constant(uint64_t value, std::vector<uint32_t>& relocations) {
    bytes({0xff, 0x35});
    refer_to_constant(value, relocations);
  }
  void refer_to_constant(uint64_t value, std::vector<uint32_t>& relocations) {
    constants_.push_back({offset(), value, &relocations});
    append(uint32_t{0});
  }
  void push_immediate(uint32_t value) {
    bytes({0x68});
    append(value);
  }
  void branch(std::initializer_list<uint8_t> opcode, uint64_t target) {
    bytes(opcode);
    append(uint32_t{0});
    point_at(code_.size() - 4, code_.size(), target);
  }
  // Sets the displacement at `operand`, in the instruction that ends at `end`.
  void point_at(size_t operand, size_t end, uint64_t target) {
    const auto displacement = static_cast<uint32_t>(target - end);
    std::memcpy(&code_[operand], &displacement, sizeof displacement);
  }
  void point_at_module(size_t operand, size_t end, uint64_t target) {
    point_at(operand, end, target);
    out_.displacements_to_module.push_back(operand);
  }

  void bytes(std::initializer_list<uint8_t> values) { code_.append(values.begin(), values.end()); }
  template <typename T>
  void append(T value) {
    code_.append(reinterpret_cast<const char*>(&value), sizeof value);
  }
  void align(size_t unit) { code_.append((unit - code_.size() % unit) % unit, '\xcc'); }
  [[nodiscard]] uint32_t offset() const { return code_.size(); }

  PatchSet& set_;
  Relocatable& out_;
  std::string& code_;
  std::vector<Constant> constants_;
  std::vector<std::pair<uint32_t, const Instruction*>> moved_branches_;
  uint64_t standing_for_ = 0;
};

PatchSet::PatchSet(CodeMap& code, Actions actions, std::set<uint64_t> untouchable, bool live)
    : code_(code), live_(live), actions_(std::move(actions)), layout_(code, std::move(untouchable), live) {
  std::set<uint64_t> addresses;
  std::map<uint64_t, uint64_t> loop_targets;
  for (auto& [address, list] : actions_) {
    std::sort(list.begin(), list.end(),
              [](const Action& a, const Action& b) { return turn_of(a) < turn_of(b); });
    addresses.insert(addresses.end(), address);
    const Instructions function = code.function_at(address);
    if (function.empty() || function.front().address != address) continue;
    for (const Instruction& in : function) {
      if (!in.is_direct_jump() || in.target != address) continue;
      loop_targets[in.address] = address;
      loops_.insert(in.address);
    }
  }
  addresses.insert(loops_.begin(), loops_.end());
  for (const uint64_t address : layout_.move(addresses)) {
    // A loop that cannot be redirected would count each turn as a call.
    const auto loop = loop_targets.find(address);
    for (const uint64_t dropped : {address, loop == loop_targets.end() ? address : loop->second}) {
      refused_.insert(actions_.extract(dropped));
    }
  }
  Assembler(*this).run();
  if (live) relocatable_.hash = std::hash<std::string>()(relocatable_.unplaced.trampolines);
}

std::optional<PatchSet::Resumption> PatchSet::resumption(uint64_t address, bool restarting) const {
  if (const auto call = restarting ? labels_.find(address - kSyscallSize) : labels_.end();
      call != labels_.end()) {
    const auto actions = actions_.find(call->first);
    return Resumption{call->second.end,
                      actions != actions_.end() && actions->second.back().type == Action::Type::syscall};
  }
  const auto label = labels_.find(address);
  if (label == labels_.end() || layout_.windows().contains(address)) return std::nullopt;
  return Resumption{label->second.start, false};
}

std::optional<uint32_t> PatchSet::stubbed_function(uint64_t address) const {
  const auto actions = actions_.find(code_.function_start(address));
  if (actions == actions_.end() || address == actions->first || code_.covering(address) == nullptr)
    return std::nullopt;
  const auto call = std::find_if(actions->second.begin(), actions->second.end(),
                                 [](const Action& action) { return action.type == Action::Type::call; });
  return call == actions->second.end() ? std::nullopt : call->function();
}

}  // namespace stratrace::patcher
