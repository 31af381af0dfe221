// The kernel's own calls and returns in the traced tree, from ftrace's function_graph, read in binary.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "kernel/tracefs_claim.h"

struct tracefs_cpu;
struct kbuffer;

namespace stratrace::kernel {

struct GraphEvent {
  uint64_t time;  // CLOCK_MONOTONIC
  uint64_t function;
  uint32_t thread;  // Its id in the first pid namespace.
  int32_t depth;
  bool entry;
};

class FunctionGraph {
 public:
  // Follows those threads and their descendants. Throws Error if the kernel refuses.
  FunctionGraph(const std::vector<uint32_t>& threads, uint32_t depth);

  [[nodiscard]] uint32_t first_thread() const { return first_thread_; }
  [[nodiscard]] uint32_t depth() const { return depth_; }

  // Appends what each processor has, interrupts left out. Returns how many events the kernel had to drop.
  uint64_t read(std::vector<GraphEvent>& events);

 private:
  struct Layout {
    uint16_t type;
    int function;
    int depth;
  };
  struct Closer {
    void operator()(tracefs_cpu* reader) const;
    void operator()(kbuffer* page) const;
  };

  [[nodiscard]] Layout layout_of(const std::string& event) const;

  TracefsClaim claim_;
  uint32_t first_thread_;
  uint32_t depth_;
  Layout entry_;
  Layout exit_;
  std::vector<std::unique_ptr<tracefs_cpu, Closer>> processors_;
  std::unique_ptr<kbuffer, Closer> page_;
};

}  // namespace stratrace::kernel
