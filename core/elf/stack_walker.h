// Walking a thread's stack by the modules' own unwinding rules, so code needs no frame pointers.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "support/file.h"

struct Dwfl;

namespace stratrace::elf {

// The interpreters' functions in which script functions run.
inline constexpr std::string_view kRunLoops[] = {"Perl_runops_standard", "_PyEval_EvalFrameDefault",
                                                 "rb_vm_exec"};

class FrameRules;

class StackWalker {
 public:
  struct Frame {
    uint64_t address;             // Where it will go on.
    uint64_t top = ~uint64_t{0};  // Its caller's stack pointer.
  };
  struct Walk {
    std::vector<Frame> frames;  // Innermost first.
    bool whole = false;
  };
  // Fetches a word of the stack, or returns false.
  using Reader = std::function<bool(uint64_t address, uint64_t& word)>;

  struct Module {
    std::string path;
    uint64_t load_bias;
    File file;
  };

  // A module that cannot be read is left out.
  explicit StackWalker(std::vector<Module> modules);
  StackWalker(const StackWalker&) = delete;
  StackWalker& operator=(const StackWalker&) = delete;
  ~StackWalker();

  // `registers` are machine::kUnwindingRegisters.
  Walk walk(std::span<const uint64_t> registers, const Reader& read);

  struct Place {
    std::string_view symbol;  // Empty if no symbol covers the address.
    uint64_t offset = 0;
  };
  [[nodiscard]] Place place_of(uint64_t address) const;

 private:
  struct Callbacks;

  std::unique_ptr<Dwfl, void (*)(Dwfl*)> session_;
  std::unique_ptr<FrameRules> rules_;
  std::span<const uint64_t> registers_;
  const Reader* read_ = nullptr;
};

}  // namespace stratrace::elf
