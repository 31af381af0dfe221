// Picking one thread's kernel calls out of function_graph's events, and keeping them balanced.
//
// Only calls beneath the function that implements a system call count. Events go missing, when a buffer
// overflows or tracing begins in mid-call, so each is checked against the depth that the kernel gave it. An
// entry that has lost its exit ends as open, and an exit that has lost its entry is dropped.
#pragma once

#include <string_view>
#include <vector>

#include "kernel/function_graph.h"
#include "wire/record.h"

namespace stratrace::collect {

struct KernelFunction {
  enum class Role : uint8_t {
    plain,
    syscall,    // It implements one.
    scheduler,  // Shown, but not what it calls, which is other tasks' business and the tracer's.
    foreign,    // An interrupt's way in or out, or the tracer's own doing.
  };
  static Role role_of(std::string_view name);

  uint32_t id;
  Role role;
};

class KernelCalls {
 public:
  // Calls `enter()` and `end(End)` for what the event amounts to.
  template <typename Enter, typename EndOne>
  void take(const kernel::GraphEvent& event, KernelFunction::Role role, size_t max_depth, Enter enter,
            EndOne end) {
    using enum KernelFunction::Role;
    while (!open_.empty() && open_.back().depth >= event.depth) {
      const bool matched =
          !event.entry && open_.back().depth == event.depth && open_.back().function == event.function;
      open_.pop_back();
      end(matched ? wire::End::returned : wire::End::open);
    }
    // A call whose caller was left out is left out too.
    const bool belongs = open_.empty() ? role == syscall
                                       : event.depth == open_.back().depth + 1 &&
                                             open_.back().role != scheduler && role != foreign;
    if (!event.entry || !belongs || open_.size() == max_depth) return;
    open_.push_back({event.function, event.depth, role});
    enter();
  }

  // The system call is over. The stitcher ends what is still open.
  void reset() { open_.clear(); }

 private:
  struct Call {
    uint64_t function;
    int32_t depth;
    KernelFunction::Role role;
  };
  std::vector<Call> open_;
};

}  // namespace stratrace::collect
