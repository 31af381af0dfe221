// Choosing the kernel programs that a run wants, and loading them.
#pragma once

#include <cstdint>
#include <memory>
#include <set>
#include <span>

#include "wire/capture.h"

struct bpf_program;
struct tracepoints_bpf;

namespace stratrace::kernel {

struct Wanted {
  bool syscalls;
  bool waits;
  bool uprobes;
  bool usdt;
  bool often_drained;    // Make agents wait early, for the sake of another buffer that fills faster.
  bool running_threads;  // The processes are running already, and may have threads.
  bool processors;       // Report each thread's CPU and CPU time as it is switched.
  std::set<uint64_t> sample_intervals;
  bool sample_stacks;
  bool mark_stacks;
  bool usdt_stacks;
};

// Throws Error, with the cause and the cure.
[[noreturn]] void refused(int error);

// The verifier takes most of a launch. So the programs are loaded in two parts at once, which share their
// maps.
class Programs {
 public:
  // Attaches those that have a tracepoint. Throws Error if the kernel refuses.
  Programs(uint64_t cookie, std::span<const syscall_rule> rules, const Wanted& wanted);

  // The maps, and the programs that the tracer runs or attaches by hand.
  tracepoints_bpf* operator->() const { return first_.get(); }
  [[nodiscard]] const bpf_program* on_major_fault() const { return on_major_fault_; }
  void detach() const;

 private:
  struct Destroyer {
    void operator()(tracepoints_bpf* part) const;
  };
  using Part = std::unique_ptr<tracepoints_bpf, Destroyer>;

  static Part open_part();
  void choose(const Wanted& wanted, bool any_stacks);

  Part first_;
  Part second_;
  const bpf_program* on_major_fault_ = nullptr;
};

}  // namespace stratrace::kernel
