// Ordering records across threads, and the records that open and close frames.
#include "stitch/stitcher.h"

#include <algorithm>

#include "support/text.h"
#include "syscalls/captures.h"

namespace stratrace::stitch {
namespace {

using recording::Record;
using wire::Kind;

// A frame found to lie below a new call has been jumped over, by a means that no hook saw. One that lies
// further below than this is taken to be on some other stack.
constexpr uint64_t kSameStack = 1 << 20;

End as_end(uint64_t number) { return static_cast<End>(std::min<uint64_t>(number, wire::id(End::open))); }

std::span<const uint64_t> arguments_of(const Record& record) {
  return record.words.subspan(record.words.empty() ? 0 : 1);
}

}  // namespace

void Stitcher::take(const recording::Block& block) {
  Thread* thread = nullptr;
  decoder_.decode(block, [&](uint32_t number, const Record& record) {
    if (record.kind >= Kind::module) {
      thread = nullptr;  // It may end.
      return take_global(record);
    }
    if (thread == nullptr || thread->number != number) {
      thread = &threads_[number];
      thread->number = number;
    }
    if (thread->queue.empty()) waiting_.push_back(thread);
    thread->queue.push(record);
  });
}

void Stitcher::take_global(const Record& record) {
  if (keep_ == Keep::definitions) keep_definition(record);
  switch (record.kind) {
    case Kind::native_name: return functions_.define_native(record);
    case Kind::kernel_name:
      functions_.define_kernel(record);
      return sink_.kernel_function(functions_.kernel(record.id));
    case Kind::module: {
      meet_image(record.word(0));
      const size_t divide = std::min(record.bytes.find('\0'), record.bytes.size());
      return sink_.module({record.word(0), record.word(1), record.word(2), record.word(3),
                           static_cast<wire::ModuleRole>(record.word(4)),
                           std::string(record.bytes.substr(0, divide)),
                           std::string(record.bytes.substr(std::min(divide + 1, record.bytes.size())))});
    }
    case Kind::note: notes_.emplace_back(record.bytes); return;
    case Kind::plan: {
      const std::vector<std::string_view> settings = split(record.bytes, '\0');
      return sink_.begin(
          {record.word(0), std::ranges::contains(settings, "kernel=1"), {settings.begin(), settings.end()}});
    }
    case Kind::watermark:
      release(record.time);
      time_ = std::max(time_, record.time);
      if (record.id != 0) announce_long_waits();
      return sink_.tick(time_);
    default: return;
  }
}

void Stitcher::release(uint64_t watermark) {
  // A parent has a lower number than its child, and so goes first in a tie.
  const auto turn = [](const Thread* thread) {
    return std::pair(thread->queue.front_time(), thread->number);
  };
  const auto later = [&](const Thread* a, const Thread* b) { return turn(a) > turn(b); };
  std::make_heap(waiting_.begin(), waiting_.end(), later);
  while (!waiting_.empty() && waiting_.front()->queue.front_time() <= watermark) {
    std::pop_heap(waiting_.begin(), waiting_.end(), later);
    Thread& thread = *waiting_.back();
    const uint64_t until =
        waiting_.size() == 1 ? watermark : std::min(watermark, waiting_.front()->queue.front_time());
    do {
      const Record record = thread.queue.front();
      thread.queue.pop();
      apply(thread, record);
    } while (!thread.queue.empty() && thread.queue.front_time() < until);

    if (!thread.queue.empty()) {
      std::push_heap(waiting_.begin(), waiting_.end(), later);
      continue;
    }
    waiting_.pop_back();
    if (thread.process == nullptr) threads_.erase(uint32_t{thread.number});
  }
}

void Stitcher::finish() {
  release(~uint64_t{0});
  for (auto& [number, thread] : threads_) end_thread(thread, {time_, thread.pid, thread.tid, sink_});
  threads_.clear();
  sink_.finish();
}

inline void Stitcher::apply(Thread& thread, const Record& record) {
  time_ = std::max(time_, record.time);
  if (thread.process == nullptr) [[unlikely]] {
    if (record.kind != Kind::thread_start) return;
    start_thread(thread, record);
    return sink_.record(thread.lane->event(EventType::point, {time_, thread.pid, thread.tid, sink_}), record);
  }
  const Moment now{time_, thread.pid, thread.tid, sink_, thread.inferring};
  switch (record.kind) {
    case Kind::script_entry: return enter_script(thread, record, now);
    case Kind::script_end:
      return thread.lane->end_script(
          now, as_end(record.word(0)),
          record.id == 0 ? nullptr : &functions_.script(*thread.script_ids, record.id));
    case Kind::native_entry: return enter_native(thread, record, now);
    case Kind::native_return: return thread.lane->return_native(now, record.id, record.word(0));
    case Kind::native_cut: return thread.lane->cut_native(now, as_end(record.id));
    case Kind::syscall_entry: return enter_syscall(thread, record, now);
    case Kind::syscall_return:
      thread.lane->return_syscall(now, record.word(0), thread.outputs ? *thread.outputs : record.bytes);
      return thread.outputs.reset();
    case Kind::kernel_entry: return thread.lane->enter_kernel(now, functions_.kernel(record.id));
    case Kind::kernel_end: thread.lane->end_kernel(now, as_end(record.id)); return;
    default:
      sink_.record(thread.lane->event(EventType::point, now), record);
      return apply_rare(thread, record, now);
  }
}

void Stitcher::enter_script(Thread& thread, const Record& record, const Moment& now) {
  // The interpreter's functions that report an entry return at once, while the script function runs on. The
  // entry moves to just outside them.
  for (RecordQueue& queue = thread.queue; !queue.empty(); queue.pop()) {
    const Record next = queue.front();
    if (next.kind != Kind::native_return || !thread.lane->is_on_top(next.id)) break;
    thread.lane->return_native(now, next.id, next.word(0));
  }
  thread.lane->enter_script(now, functions_.script(*thread.script_ids, record.id), thread.task, record.words);
  thread.task.clear();
}

inline void Stitcher::enter_native(Thread& thread, const Record& record, const Moment& now) {
  const uint64_t slot = record.word(0) & ~wire::kTailCall;
  const bool on_signal_stack = thread.signal_stack.holds(slot);
  // A frame with the same slot is live only if it is making a tail call.
  const bool tail_call = (record.word(0) & wire::kTailCall) != 0;
  thread.lane->unwind_to(now, {tail_call ? slot : slot + 1, on_signal_stack}, kSameStack);

  // A context's stack that the thread's own lane is using has been given up.
  if (auto& contexts = thread.process->contexts;
      !contexts.empty() && thread.lane == thread.own_lane && !on_signal_stack) {
    if (const auto context = contexts.upper_bound(slot);
        context != contexts.end() && context->second.stack.holds(slot)) {
      context->second.lane->close(now);
      contexts.erase(context);
    }
  }
  thread.lane->enter_machine(now, functions_.native(record.id), {slot, on_signal_stack},
                             arguments_of(record));
}

void Stitcher::enter_syscall(Thread& thread, const Record& record, const Moment& now) {
  const uint64_t stack_pointer = record.word(0);
  const bool on_signal_stack = thread.signal_stack.holds(stack_pointer);
  // vfork takes its return address off the stack first.
  thread.lane->unwind_to(now, {stack_pointer - sizeof(uint64_t), on_signal_stack}, kSameStack);
  const auto enter = [&](std::string_view captures) {
    thread.lane->enter_machine(now, functions_.syscall(record.id), {stack_pointer, on_signal_stack},
                               arguments_of(record), captures, thread.origin ? &*thread.origin : nullptr);
    thread.origin.reset();
  };

  // What could not be read at the entry is read again at the return. If that is at hand, the entry gets it.
  if (record.bytes.empty() || thread.queue.empty()) return enter(record.bytes);
  const Record next = thread.queue.front();
  if (next.kind != Kind::syscall_return || next.bytes.empty()) return enter(record.bytes);
  std::string captures;
  std::string outputs;
  for (std::string_view rest = record.bytes; const auto capture = syscalls::take_capture(rest);) {
    captures += (capture->readable ? *capture
                                   : syscalls::find_capture(next.bytes, capture->argument).value_or(*capture))
                    .encoded;
  }
  for (std::string_view rest = next.bytes; const auto capture = syscalls::take_capture(rest);) {
    if (!syscalls::find_capture(record.bytes, capture->argument)) outputs += capture->encoded;
  }
  thread.outputs = std::move(outputs);
  enter(captures);
}

}  // namespace stratrace::stitch
