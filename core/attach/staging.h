// Patches for modules that are in use. The agent writes their trampolines, and the tracer does the rest with
// every thread stopped. Each step leaves the process sound, so the tracer may die after any of them.
#pragma once

#include "attach/survey.h"

namespace stratrace::attach {

struct StagedModule {
  const SurveyedModule* module;
  const patcher::PatchSet* set;
  uint64_t trampolines;
  std::vector<wire::Patch> patches;
};

class Staging {
 public:
  Staging(const Process& process, const Survey& survey) : process_(process), survey_(survey) {}

  void add(StagedModule module) { staged_.push_back(std::move(module)); }

  // Fills in what join_thread needs to know.
  void describe_thread(const HeldThread& thread, const Survey::Stack& stack, wire::Slip& slip) const;
  // Takes the thread, and those that its signal handlers will return to, out of the bytes that are to change.
  void move_aside(HeldThread& thread, const Survey::Stack& stack) const;
  // Throws Error if the kernel refuses.
  void write_patches() const;

 private:
  [[nodiscard]] const StagedModule* staged_at(uint64_t address) const;
  struct Move {
    uint64_t address;
    bool through_gate;
  };
  [[nodiscard]] std::optional<Move> move_for(uint64_t address, bool restarting) const;
  [[nodiscard]] size_t script_position(const Survey::Stack& stack) const;

  const Process& process_;
  const Survey& survey_;
  std::vector<StagedModule> staged_;
};

}  // namespace stratrace::attach
