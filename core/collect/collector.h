// The collector: empties the rings and the kernel's buffer into blocks, one round at a time.
//
// It puts each thread's records in causal order. A kernel event carries the position that its thread's ring
// had when it fired, so the ring is read up to there before the event is written. A round notes the rings'
// heads *before* it reads the kernel's buffer, so no ring record overtakes a kernel event that preceded it.
// Ordering across threads is left to the reader, for whom each round ends with a watermark.
#pragma once

#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <unordered_map>

#include "collect/kernel_calls.h"
#include "collect/ring_reader.h"
#include "collect/shared_arena.h"
#include "kernel/kernel_source.h"
#include "probes/function_table.h"
#include "recording/block.h"
#include "support/notes.h"

namespace stratrace::collect {

using ModuleWords = std::array<uint64_t, 5>;

class Collector {
 public:
  struct Sources {
    SharedArena& arena;
    kernel::KernelSource* kernel;  // May be null.
    kernel::FunctionGraph* graph;  // May be null.
    Clock& clock;
    const probes::FunctionTable& functions;
    bool no_strings = false;
  };

  // A process that was running already.
  struct Newcomer {
    uint32_t pid;
    uint32_t task;  // The kernel programs' number for it, or 0.
    std::string arguments;
    std::optional<uint64_t> image;  // If it has no agent to name one.
  };

  // `on_process` hears of each process of the tree but the first, and must see to process_exited(). With no
  // `first_pid`, processes are added until expect_no_more().
  Collector(const Sources& sources, recording::BlockEncoder& out, Notes& notes,
            std::optional<uint32_t> first_pid, std::function<void(uint32_t pid)> on_process);

  // These four may be called from any thread. A process must be added before its first event.
  void add_process(Newcomer newcomer);
  void expect_no_more();
  void process_exited(uint32_t pid);
  void add_module(ModuleWords words, std::string bytes);

  // Returns whether anything was collected. With `tick`, even an idle round ends with a watermark.
  bool round(bool tick);
  [[nodiscard]] bool tree_has_exited() const { return processes_.empty() && complete_; }
  // No record that is still to come is earlier than this, but for one that was slow to be published.
  [[nodiscard]] uint64_t settled_time() const { return settled_; }
  // Call after the last round.
  void finish();
  // Adds the notes on losses.
  void sum_up();

 private:
  struct Thread {
    uint32_t number;
    uint32_t pid;
    uint32_t tid;
    uint32_t task = 0;
    uint32_t slot = 0;
    std::optional<RingReader> ring;
    int64_t time = 0;        // Of its last record.
    uint32_t global_id = 0;  // In the first pid namespace.
    bool in_syscall = false;
    uint64_t dropped = 0;  // As many of its slot's as have been reported.
    KernelCalls kernel_calls;
    // The loader's opening of the agent is not the program's doing.
    enum class AgentLoad : uint8_t { past, ahead, under_way } agent_load = AgentLoad::past;
  };
  struct SlotView {
    uint64_t head = 0;     // At the start of the round.
    uint64_t dropped = 0;  // Just before that.
    Thread* owner = nullptr;
  };
  class RingHandler;

  Thread& start_thread(uint32_t pid, uint32_t tid, uint64_t fork_token, int64_t time);
  void end_thread(Thread& thread, int64_t time);
  void end_process(uint32_t pid);
  void know_process(uint32_t pid);
  Thread* find_thread(uint32_t pid, uint32_t tid);

  void admit_newcomers();
  void report_drops(Thread& thread, wire::Loss cause, uint64_t total, int64_t time);
  void adopt_new_slots(uint64_t last_serial);
  void adopt(uint32_t slot);
  void attach_ring(Thread& thread, uint32_t slot);
  void detach_ring(Thread& thread);
  void read_ring(Thread& thread, uint64_t end, int64_t latest = INT64_MAX);

  void take_kernel_event(const kernel_event& event);
  void take_uprobe(Thread& thread, uint32_t header, int64_t time, std::span<const uint64_t> registers);
  static bool is_agent_load(Thread& thread, const kernel_event& event, std::string_view captures);

  KernelFunction kernel_function_at(uint64_t address);
  void put_asleep(Thread& thread, int64_t time, std::string_view stack);
  void read_function_graph();
  void put_kernel_calls(Thread& thread, int64_t until);
  void finish_kernel_calls(int64_t now);

  // Times never go back within a thread, nor behind the watermark.
  int64_t advance(Thread& thread, int64_t time) {
    return thread.time = std::max({time, thread.time, watermark_});
  }
  void put(Thread& thread, wire::Kind kind, uint32_t id, int64_t time, std::span<const uint64_t> words = {},
           std::string_view bytes = {});
  void put_loss(Thread& thread, wire::Loss cause, uint64_t count, int64_t time);
  bool define_native(uint32_t id, int64_t time);

  Sources sources_;
  recording::BlockEncoder& out_;
  Notes& notes_;
  std::function<void(uint32_t)> on_process_;

  std::unordered_map<uint32_t, Thread> threads_;                  // By number.
  std::unordered_map<uint32_t, Thread*> tasks_;                   // By the kernel programs' number.
  std::unordered_map<uint32_t, std::vector<Thread*>> processes_;  // By pid.
  std::vector<SlotView> slots_;
  std::vector<uint8_t> native_defined_;
  std::map<wire::Loss, uint64_t> losses_;
  std::string stripped_;
  std::unordered_map<uint64_t, KernelFunction> kernel_functions_;              // By address.
  std::unordered_map<uint32_t, std::deque<kernel::GraphEvent>> graph_queues_;  // By global id.
  uint64_t graph_dropped_ = 0;
  uint32_t last_thread_ = 0;
  int64_t watermark_ = 0;
  int64_t settled_ = 0;
  int64_t newest_ = 0;
  int64_t ceiling_ = 0;  // No record can be later than this.
  bool collected_ = false;
  bool complete_ = false;

  std::mutex inbox_mutex_;
  std::vector<Newcomer> newcomers_;
  bool expecting_;
  std::vector<uint32_t> exited_;
  std::vector<std::pair<ModuleWords, std::string>> modules_;
};

}  // namespace stratrace::collect
