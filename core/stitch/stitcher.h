// The stitcher: blocks in, events out. It does no I/O, and treats a live trace and a recording alike.
//
// Each thread's records are queued until a watermark passes them, and are then released across threads in
// order of time. A record acts on its thread's current lane (see lane.h).
#pragma once

#include <map>
#include <set>
#include <unordered_map>

#include "stitch/functions.h"
#include "stitch/lane.h"
#include "stitch/record_queue.h"

namespace stratrace::stitch {

class Stitcher : public recording::BlockSink {
 public:
  enum class Keep : bool { nothing, definitions };

  explicit Stitcher(EventSink& sink, Keep keep = Keep::nothing) : sink_(sink), keep_(keep) {}

  void take(const recording::Block& block) override;
  // Releases what is left, and ends every frame that is still open.
  void finish();

  [[nodiscard]] const std::vector<std::string>& notes() const { return notes_; }
  // Of the last event or watermark.
  [[nodiscard]] uint64_t time() const { return time_; }

  // Writes records that bring another stitcher to where this one is. It must have kept definitions.
  void write_checkpoint(recording::BlockEncoder& out) const;

 private:
  class Checkpoint;
  using LanePointer = std::shared_ptr<Lane>;

  struct Range {
    uint64_t start = 0;
    uint64_t end = 0;
    [[nodiscard]] bool holds(uint64_t address) const { return address >= start && address < end; }
  };

  struct Context {
    Range stack;
    LanePointer lane;
  };

  // The lanes that can move between a process's threads.
  struct Process {
    std::map<uint64_t, LanePointer> fibers;  // By the adapter's key.
    std::map<uint64_t, Context> contexts;    // By the end of the stack.
    size_t threads = 0;
    std::optional<uint64_t> image;
    uint64_t program = 0;
    std::string arguments;
    std::string lock;  // The bytes of its Mark::interpreter_lock.
  };

  struct Wait {
    wire::Mark mark;
    uint64_t start;
    std::vector<const Function*> stack;
    bool announced = false;
  };

  struct Thread {
    uint32_t number = 0;
    uint32_t pid = 0;
    uint32_t tid = 0;
    Process* process = nullptr;  // Null until its thread_start, and after its thread_end.
    LanePointer own_lane;
    LanePointer lane;
    uint64_t fiber = 0;
    std::shared_ptr<ScriptIds> script_ids = std::make_shared<ScriptIds>();
    Range signal_stack;
    std::string task;
    std::optional<std::string> outputs;  // The next return's captures, less those that its entry took.
    std::optional<Origin> origin;        // Of the next system call.
    std::optional<Wait> wait;
    bool inferring = false;
    std::vector<const Function*> open_frames;  // So far; see Mark::open_frame.
    RecordQueue queue;
  };

  struct Inheritance {
    std::vector<Frame> frames;
    std::shared_ptr<ScriptIds> script_ids;
    Range signal_stack;
    uint64_t fiber;
    std::optional<uint64_t> image;
    uint64_t program;
    uint32_t pid;
  };

  void take_global(const recording::Record& record);
  void keep_definition(const recording::Record& record);
  void meet_image(uint64_t newest);
  void release(uint64_t watermark);
  void apply(Thread& thread, const recording::Record& record);
  void apply_rare(Thread& thread, const recording::Record& record, const Moment& now);

  void enter_script(Thread& thread, const recording::Record& record, const Moment& now);
  void enter_native(Thread& thread, const recording::Record& record, const Moment& now);
  void enter_syscall(Thread& thread, const recording::Record& record, const Moment& now);
  // False if the probe is not one of the two that core/usdt/spans.h fires.
  bool take_span(Lane& lane, const Function& probe, const recording::Record& record, const Moment& now);
  void take_mark(Thread& thread, const recording::Record& record, const Moment& now);
  void take_open_frame(Thread& thread, const recording::Record& record, const Moment& now);
  static void report_wait(const Thread& thread, const Moment& now, End end);
  static void end_wait(Thread& thread, const Moment& now, End end);
  void announce_long_waits();
  static Origin& origin_of(Thread& thread) {
    return thread.origin ? *thread.origin : thread.origin.emplace();
  }
  void change_stack(Thread& thread, const recording::Record& record, const Moment& now);
  void change_lane(Thread& thread, const recording::Record& record, const Moment& now);
  void start_thread(Thread& thread, const recording::Record& record);
  void end_thread(Thread& thread, const Moment& now);
  void exec(Thread& thread, const recording::Record& record, const Moment& now);
  void close_process(uint32_t pid, uint64_t time);
  static void move_to(Thread& thread, const LanePointer& lane, const Moment& now);
  static void close_shared_lanes(Process& process, const Moment& now);

  LanePointer new_lane() { return std::make_shared<Lane>(++last_lane_, time_); }

  static constexpr uint64_t kEveryImage = ~uint64_t{0};

  EventSink& sink_;
  Keep keep_;
  std::map<uint64_t, RecordQueue> definitions_;  // The records that belong to no thread, by image.
  recording::BlockDecoder decoder_;
  Functions functions_;
  std::map<uint32_t, Thread> threads_;
  std::vector<Thread*> waiting_;  // Those with records in their queues.
  std::unordered_map<uint32_t, Process> processes_;
  std::map<uint64_t, Inheritance> forks_;
  std::set<uint64_t> images_;  // Those whose modules the sink has heard of, and not yet of their end.
  std::vector<std::string> notes_;
  uint64_t last_lane_ = 0;
  uint64_t time_ = 0;
};

}  // namespace stratrace::stitch
