// Unwinding a copy of a thread's stack, by the modules' own rules, so code needs no frame pointers.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "stitch/event.h"

namespace stratrace::unwind {

struct NativeFrame {
  std::string text;             // module`function+0x1a, not yet safe to print.
  uint64_t top = ~uint64_t{0};  // The frame lies below this.
  bool own = false;             // The agent's or an adapter's.
  bool runs_scripts = false;    // Script functions that were entered below `top` run in it, or further in.
};

struct NativeStack {
  std::vector<NativeFrame> frames;  // Innermost first.
  bool whole = false;
};

class Unwinder {
 public:
  Unwinder();
  Unwinder(const Unwinder&) = delete;
  Unwinder& operator=(const Unwinder&) = delete;
  ~Unwinder();

  void add_module(const stitch::Module& module);
  // Until an agent names its modules, if one ever does, a program is running the code at its entry point: its
  // own if it is static, and otherwise the loader's.
  void add_program(uint64_t program, const std::string& path, uint64_t entry_point);

  NativeStack unwind(const stitch::Origin& origin);

 private:
  class AddressSpace;
  using Key = std::pair<bool, uint64_t>;  // An image, or else a program.

  std::map<Key, std::vector<stitch::Module>> modules_;
  std::map<Key, std::unique_ptr<AddressSpace>> spaces_;
};

}  // namespace stratrace::unwind
