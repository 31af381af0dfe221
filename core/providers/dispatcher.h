// Runs a script over the stitched stream: it keeps track of threads and processes, and hands each event to
// the providers.
#pragma once

#include <map>
#include <set>

#include "providers/script.h"
#include "providers/stacks.h"

namespace stratrace::providers {

class Dispatcher : public stitch::EventSink {
 public:
  Dispatcher(Script& script, d::Console& console);

  // Fires BEGIN. `target` is 0 if there is none.
  void start(uint32_t target);
  // Fires END, and prints the aggregations. Returns the exit status.
  int conclude();
  [[nodiscard]] bool has_exited() const { return machine_.exit_status().has_value(); }
  // Timers stand still from the first of these until the second, and then count from there.
  void hold_timers() { next_timer_ = UINT64_MAX; }
  void release_timers() { next_timer_ = timer_origin_ = time_; }
  [[nodiscard]] uint64_t timer_origin() const { return timer_origin_; }
  [[nodiscard]] uint64_t next_timer() const { return next_timer_; }
  d::Machine& machine() { return machine_; }

  // If set, it sees the stream's plan before any probe fires, and may throw.
  std::function<void(const stitch::Plan&)> check_plan;

  void begin(const stitch::Plan& plan) override;
  void module(const stitch::Module& module) override;
  void image_ended(uint64_t image) override;
  void kernel_function(const stitch::Function& function) override {
    if (stacks_) stacks_->kernel_function(function);
  }
  void forked(uint32_t parent_pid, uint32_t child_pid) override {
    if (stacks_) stacks_->forked(parent_pid, child_pid);
  }
  void event(const stitch::Event& event) override;
  void record(const stitch::Event& place, const recording::Record& record) override;
  void tick(uint64_t time) override;

  // For providers.

  const d::Probe& probe(const d::ProbeName& name, bool of_process);
  d::Enabling enable(const d::ProbeName& name, bool of_process, uint32_t clause, uint32_t only_pid);
  // For a probe that fires in the tracer.
  d::Firing own_firing(uint64_t time);
  [[nodiscard]] uint64_t time() const { return time_; }
  [[nodiscard]] bool is_program(const std::string& module) const { return programs_.contains(module); }
  // Otherwise the tracer learns that a process has gone only some time later.
  [[nodiscard]] bool sees_exits_in_order() const { return sees_exits_in_order_; }
  [[nodiscard]] size_t thread_count(uint32_t pid) const;
  // In the thread that made a fork, given the token that its child's thread_start names.
  std::optional<d::Firing> firing_at_fork(uint64_t token);

 private:
  d::Thread& thread_of(uint32_t pid, uint32_t tid) {
    return thread_ != nullptr && thread_->tid == tid ? *thread_ : find_thread(pid, tid);
  }
  d::Thread& find_thread(uint32_t pid, uint32_t tid);
  void run_timers(uint64_t time);
  void deliver(const stitch::Event& event, d::Thread& thread);
  // Returns false if the providers are not to see the event now.
  bool take_unusual(const stitch::Event& event, d::Thread& thread);
  void take_exec(const stitch::Event& event, d::Thread& thread);
  void take_mark(const recording::Record& record, uint64_t time, d::Thread& thread);
  void end_thread(uint32_t pid, uint32_t tid);

  d::Machine machine_;
  std::optional<Stacks> stacks_;
  std::vector<Provider*> providers_;
  std::vector<Provider*> listeners_;  // Those that follow threads.
  std::map<d::ProbeName, d::Probe> probes_;
  std::map<std::pair<uint32_t, uint32_t>, uint32_t> enabling_ids_;  // By clause and probe.

  std::map<std::pair<uint32_t, uint32_t>, d::Thread> threads_;  // By pid and tid.
  d::Thread* thread_ = nullptr;                                 // The last one looked up.
  d::Thread own_thread_;
  std::map<uint64_t, std::pair<uint32_t, uint32_t>> forks_;  // The forking thread, by token.
  std::set<uint64_t> images_;
  std::set<std::string> programs_;
  std::optional<stitch::Event> exec_return_;  // Held back until the new program's name is known.

  bool sees_exits_in_order_ = false;
  bool started_ = false;
  bool in_start_main_ = false;
  bool launched_ = false;  // The target is running a program of its own.
  bool enabled_ = false;   // evaltime has come.
  uint64_t time_ = 0;
  uint64_t next_timer_ = 0;
  uint64_t timer_origin_ = 0;
};

}  // namespace stratrace::providers
