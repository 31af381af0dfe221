// Unwinding a copy of a thread's stack, by the modules' own rules, so code needs no frame pointers.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "stitch/event.h"

namespace stratrace::unwind {

// An address in the target, in words that are safe to print.
struct Place {
  std::string text;      // module`function+0x1a
  std::string module;    // Empty if the address is in none.
  std::string function;  // Its name, or else where it starts in the module.
  bool own = false;      // The agent's or an adapter's.
  bool runs_scripts =
      false;  // Script functions that were entered below its frame's top run in it, or further in.
  // Those are reported from deep inside its callees, and never by its caller. Its top would claim some that
  // an outer loop entered, so its bottom is what counts.
  bool runs_below = false;
  bool is_start = false;
};

struct NativeFrame {
  const Place* place;  // Good until the Unwinder is next used.
  uint64_t address;
  uint64_t top;  // The frame lies below this.
};

// The real return address behind each of a process's return stubs, by the address that the stub returns to.
using Stubs = std::unordered_map<uint64_t, uint64_t>;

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
  void forget_image(uint64_t image);
  // Until an agent names its modules, if one ever does, a program is running the code at its entry point: its
  // own if it is static, and otherwise the loader's.
  void add_program(uint64_t program, const std::string& path, uint64_t entry_point);

  // `interrupted` says that the thread was stopped before an instruction, and not inside a call.
  NativeStack unwind(const stitch::Origin& origin, const Stubs& stubs = {}, bool interrupted = false);
  // Of the program that `origin` names; its registers and stack do not matter.
  const Place& place_of(const stitch::Origin& origin, uint64_t address);

 private:
  class AddressSpace;
  using Key = std::pair<bool, uint64_t>;  // An image, or else a program.

  AddressSpace& space_of(const stitch::Origin& origin);

  std::map<Key, std::vector<stitch::Module>> modules_;
  std::map<Key, std::unique_ptr<AddressSpace>> spaces_;
};

}  // namespace stratrace::unwind
