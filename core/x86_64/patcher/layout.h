// Deciding which instructions move into trampolines.
//
// To run code before an instruction, the patcher moves a *window* of whole instructions that holds it into a
// trampoline, and overwrites the window's start with a jump there. Nothing may land inside a window. In
// order of preference, a window is:
//
//   1. five bytes or more that nothing branches into;
//   2. two bytes or more, with a short jump to a five-byte *relay* nearby. The relay sits in padding, or in
//      the spare bytes of a window made for the purpose;
//   3. five bytes or more that are branched into, with those branches moved as well and redirected.
//
// Patches that go in and come out while the code is in use must each stand alone, on one page, so there only
// the first kind will do.
#pragma once

#include <map>
#include <optional>
#include <set>

#include "patcher/code_map.h"

namespace stratrace::patcher {

inline constexpr size_t kJumpSize = 5;
inline constexpr size_t kShortJumpSize = 2;

struct Window {
  Instructions instructions;
  std::optional<uint64_t> relay;

  [[nodiscard]] uint64_t start() const { return instructions.front().address; }
  [[nodiscard]] uint64_t end() const { return instructions.back().end(); }
};

class Layout {
 public:
  // No window covers an address in `untouchable`.
  Layout(CodeMap& code, std::set<uint64_t> untouchable, bool live)
      : code_(code), untouchable_(std::move(untouchable)), live_(live) {}

  // Moves the instructions at these addresses, and returns the addresses of those that cannot be moved.
  std::set<uint64_t> move(const std::set<uint64_t>& addresses);

  [[nodiscard]] const std::map<uint64_t, Window>& windows() const { return windows_; }
  [[nodiscard]] const Window* window_at(uint64_t address) const;

 private:
  enum class Entered : bool { only_at_start, anywhere_known };

  bool move_plainly(const Instruction& in);
  bool move_with_relay(const Instruction& in);
  bool move_with_branches(const Instruction& in);

  std::optional<Instructions> find_window(const Instruction& in, size_t size, Entered entered);
  bool can_follow(const Instruction& previous, const Instruction& next, Entered entered);
  [[nodiscard]] bool is_available(const Instruction& in) const;
  [[nodiscard]] bool is_unwritten(uint64_t start, uint64_t end) const;
  std::optional<uint64_t> find_relay(uint64_t from);

  CodeMap& code_;
  std::set<uint64_t> untouchable_;
  bool live_;
  std::map<uint64_t, Window> windows_;
  std::set<uint64_t> relays_;
};

}  // namespace stratrace::patcher
