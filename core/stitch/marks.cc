// The records that mark a point, and the waits that pairs of them enclose.
#include "stitch/stitcher.h"

namespace stratrace::stitch {
namespace {

using wire::Mark;

constexpr uint64_t kLongWait = 2'000'000'000;

}  // namespace

void Stitcher::take_mark(Thread& thread, const recording::Record& record, const Moment& now) {
  const auto mark = static_cast<Mark>(std::min<uint32_t>(record.id, UINT8_MAX));
  switch (mark) {
    case Mark::plain_program: return sink_.event(thread.lane->event(EventType::plain_program, now));
    case Mark::script_start: return sink_.event(thread.lane->event(EventType::script_start, now));
    case Mark::processor:
    case Mark::identity:
    case Mark::sample:
    case Mark::memory: return;  // For the sinks that take records.
    case Mark::task: thread.task = record.bytes; return;
    case Mark::agent_left: return close_process(thread.pid, now.time);
    case Mark::interpreter_lock: {
      thread.process->lock = record.bytes;
      uint64_t words[4]{};
      record.bytes.copy(reinterpret_cast<char*>(words), sizeof words);
      return sink_.interpreter_lock(thread.pid,
                                    {static_cast<Layer>(words[0]), words[1], words[2], words[3] != 0});
    }
    case Mark::attached: {
      Event event = thread.lane->event(EventType::exec, now);
      event.inferred = true;
      event.text = thread.process->arguments =
          record.bytes.substr(0, record.bytes.find_last_not_of('\0') + 1);
      return sink_.event(event);
    }
    case Mark::inferring: thread.inferring = record.word(0) != 0; return;
    case Mark::open_frame: return take_open_frame(thread, record, now);
    case Mark::script_line:
      origin_of(thread).line = record.word(0);
      origin_of(thread).file =
          !record.bytes.empty() ? record.bytes : functions_.script(*thread.script_ids, record.word(1)).file;
      return;
    case Mark::asleep:
    case Mark::preempted:
    case Mark::waiting_for_tracer:
      thread.wait = {mark, now.time, {}};
      for (const uint64_t id : record.words) thread.wait->stack.push_back(&functions_.kernel(id));
      return;
    case Mark::awake: return end_wait(thread, now, End::returned);
    case Mark::major_fault:
    case Mark::signal:
    case Mark::child:
    case Mark::exit: {
      Event event = thread.lane->event(EventType::kernel_mark, now);
      event.mark = mark;
      event.arguments = record.words;
      return sink_.event(event);
    }
  }
}

// A list that was broken off, or that has lost a frame, is ignored.
void Stitcher::take_open_frame(Thread& thread, const recording::Record& record, const Moment& now) {
  std::vector<const Function*>& frames = thread.open_frames;
  if (record.word(0) == 0) frames.clear();
  if (record.word(0) != frames.size()) return;
  if (record.word(1) != 0) return frames.push_back(&functions_.script(*thread.script_ids, record.word(1)));
  thread.lane->agree_on_scripts(now, std::exchange(frames, {}));
}

void Stitcher::report_wait(const Thread& thread, const Moment& now, End end) {
  Event event = thread.lane->event(EventType::kernel_mark, now);
  event.mark = thread.wait->mark;
  event.kernel_stack = &thread.wait->stack;
  event.duration = now.time - thread.wait->start;
  event.end = end;
  now.sink.event(event);
}

void Stitcher::end_wait(Thread& thread, const Moment& now, End end) {
  if (!thread.wait) return;
  thread.lane->off_cpu += now.time - thread.wait->start;
  report_wait(thread, now, end);
  thread.wait.reset();
}

// So that someone watching a stuck program sees where.
void Stitcher::announce_long_waits() {
  for (auto& [number, thread] : threads_) {
    if (!thread.wait || time_ - thread.wait->start < kLongWait || std::exchange(thread.wait->announced, true))
      continue;
    report_wait(thread, {time_, thread.pid, thread.tid, sink_}, End::open);
  }
}

}  // namespace stratrace::stitch
