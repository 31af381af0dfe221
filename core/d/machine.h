// Runs a program's clauses as probes fire.
#pragma once

#include "d/aggregations.h"
#include "d/bytecode.h"
#include "d/journal.h"
#include "d/memory.h"

namespace stratrace::d {

class StackSource;

class Machine {
 public:
  // What the built-in variables are worked out from, besides the firing.
  struct World {
    uint32_t target = 0;
    uint64_t timestamp_at_start = 0;
    uint64_t wall_clock_at_start = 0;
    Processes processes;
    StackSource* stacks = nullptr;  // Set if the program asks for any.
  };

  Machine(const Program& program, Console& console);

  void fire(const Enablings& enablings, const Firing& firing);
  // The clauses that a fault runs.
  void set_error_clauses(Enablings enablings) { on_error_ = std::move(enablings); }
  // What exit() was given, once it has been called.
  [[nodiscard]] const std::optional<int>& exit_status() const { return exit_status_; }

  // Hands a lane's `self->` variables to another, as at an exec.
  void continue_lane(uint64_t lane, uint64_t successor);
  void end_lane(uint64_t lane);

  // From now on, control characters that the script did not write itself are escaped.
  void protect_terminal() { formatter_.protect_terminal({code_.strings.begin(), code_.strings.end()}); }
  // Prints what is pending, and reports drops.
  void flush();
  // Prints the aggregations that printa() has not.
  void finish();

  [[nodiscard]] const Firing& firing() const { return *firing_; }
  [[nodiscard]] const Enabling& enabling() const { return *enabling_; }
  [[nodiscard]] const Options& options() const { return options_; }
  World& world() { return world_; }
  Memory& memory() { return memory_; }
  Journal& journal() { return journal_; }
  std::string& token_rest() { return token_rest_; }  // What strtok() has yet to split.

 private:
  void execute(const Instruction* first);
  void act(const Bytecode::Action& action);
  void report(const Fault& fault);
  std::string_view key_of(const Bytecode::Lookup& lookup);
  uint64_t* lane_cells(bool writing) {
    return lane_ == firing_->lane && cells_ != nullptr ? cells_ : find_lane_cells(writing);
  }
  uint64_t* find_lane_cells(bool writing);
  void* row_of(const Bytecode::Lookup& lookup, bool writing);

  Options options_;
  Bytecode code_;
  World world_;
  Memory memory_;
  Journal journal_;
  Formatter formatter_;
  Aggregations aggregations_;
  Budget variable_budget_;
  std::vector<Table> arrays_;  // By the index of the variable.
  std::unordered_map<uint64_t, std::unique_ptr<uint64_t[]>> lanes_;
  std::unordered_map<uint64_t, uint64_t>
      predecessors_;  // The lane whose rows of `self->` arrays a lane uses.
  size_t next_sweep_ = 0;
  uint64_t lane_ = 0;  // The last one used, and its cells.
  uint64_t* cells_ = nullptr;
  std::vector<uint64_t> zeros_;      // What is read in place of a row or a lane that is not there,
  std::vector<uint64_t> discarded_;  // and what is written in place of one that there is no room for.
  Key key_;
  std::vector<Value> values_;
  std::string token_rest_;

  const Firing* firing_ = nullptr;
  const Enabling* enabling_ = nullptr;
  const Instruction* faulting_ = nullptr;  // The last instruction that could have faulted.
  Enablings on_error_;
  bool in_error_clause_ = false;
  std::optional<int> exit_status_;
};

}  // namespace stratrace::d
