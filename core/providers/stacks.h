// The stack at each firing, from the copies in the stream and the frames that are open.
//
// A frame's copy is made at its entry and serves its return too, since its callers are the same. A copy is
// unwound only if a clause asks for it.
#pragma once

#include <memory>

#include "d/stack_source.h"
#include "unwind/mixed_stack.h"

namespace stratrace::providers {

class Stacks final : public d::StackSource {
 public:
  void module(const stitch::Module& module) { unwinder_.add_module(module); }
  void image_ended(uint64_t image) { unwinder_.forget_image(image); }
  void kernel_function(const stitch::Function& function) { kernel_functions_[function.id] = &function; }
  void forked(uint32_t parent_pid, uint32_t child_pid) {
    processes_[child_pid] = Process(processes_[parent_pid]);
  }
  void end_process(uint32_t pid) { processes_.erase(pid); }
  // Each comes before the providers hear of it.
  void event(const stitch::Event& event);
  void record(const stitch::Event& place, const recording::Record& record);

  Frames user_frames(const d::Firing& firing) override;
  Frames kernel_frames(const d::Firing& firing) override;
  uint64_t caller(const d::Firing& firing) override;
  Symbol user_symbol(const d::Firing& firing, uint64_t address) override;
  Symbol kernel_symbol(uint64_t address) override;

 private:
  using Copy = std::shared_ptr<stitch::Origin>;

  struct Frame {
    unwind::ScriptFrame entry;
    Copy copy;
  };
  struct Lane {
    std::vector<Frame> frames;  // Just after an end, the top one is that which ended.
    bool top_has_ended = false;
    Copy for_next_entry;
    // The kernel's may come between any two of the agent's records, so it is kept apart.
    Copy for_next_mark;
    // Of the last point, sample or wait, if the lane has had no entry or end since.
    Copy at_point;
    bool is_at_point = false;
    bool interrupted = false;  // By the kernel.
    std::vector<const stitch::Function*> in_kernel;
  };
  struct Process {
    stitch::Origin program;  // Only what names its modules.
    unwind::Stubs stubs;
  };

  Lane& lane_at(const stitch::Event& event);
  void take_copy(Lane& lane, Process& process, const recording::Record& record);
  void take_mark(Lane& lane, const recording::Record& record);
  std::optional<unwind::NativeStack> native_stack(const Lane& lane, uint32_t pid);
  std::string_view text_of(const stitch::Function& function);

  unwind::Unwinder unwinder_;
  std::unordered_map<uint32_t, Process> processes_;
  std::unordered_map<uint64_t, Lane> lanes_;
  uint64_t lane_id_ = 0;
  Lane* lane_ = nullptr;
  std::unordered_map<uint32_t, const stitch::Function*> kernel_functions_;  // By id.
  std::unordered_map<uint64_t, const stitch::Function*> sampled_;           // By address.
  std::unordered_map<const stitch::Function*, std::string> texts_;
  std::vector<unwind::ScriptFrame> scripts_;
  std::vector<std::string_view> frames_;
};

}  // namespace stratrace::providers
