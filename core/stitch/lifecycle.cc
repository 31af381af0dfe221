// The records that begin, end and switch threads, images and lanes.
#include "stitch/stitcher.h"
#include "wire/capture.h"

namespace stratrace::stitch {
namespace {

using recording::Record;
using wire::Kind;

// A fork that fails leaves its inheritance unclaimed.
constexpr size_t kMaxUnclaimedForks = 4096;

}  // namespace

void Stitcher::apply_rare(Thread& thread, const Record& record, const Moment& now) {
  Event event = thread.lane->event(EventType::point, now);
  switch (record.kind) {
    case Kind::script_name: return functions_.define_script(record, *thread.script_ids);
    case Kind::image:
      thread.process->image = record.word(0);
      thread.script_ids = functions_.ids_of_image(record.word(0));
      return;
    case Kind::lane: return change_lane(thread, record, now);
    case Kind::stack: return change_stack(thread, record, now);
    case Kind::exec: return exec(thread, record, now);
    case Kind::thread_end: return end_thread(thread, now);
    case Kind::fork:
      if (forks_.size() == kMaxUnclaimedForks) forks_.erase(forks_.begin());
      forks_[record.word(0)] = {
          thread.lane->live_frames(), thread.script_ids,       thread.signal_stack, thread.fiber,
          thread.process->image,      thread.process->program, thread.pid};
      return;
    case Kind::native_point:
      event.function = &functions_.native(record.id);
      if (event.function->is_usdt && take_span(*thread.lane, *event.function, record, now)) return;
      event.arguments = record.words;
      event.captures = record.bytes;
      break;
    case Kind::lost:
      if (record.id == wire::id(wire::Loss::kernel_buffer_full)) thread.lane->abandon_syscall(now);
      if (record.id == wire::id(wire::Loss::ring_overrun)) {
        thread.own_lane->close(now);
        close_shared_lanes(*thread.process, now);
      }
      event = thread.lane->event(EventType::lost, now);
      event.count = record.word(0);
      break;
    case Kind::mark: return take_mark(thread, record, now);
    default: return;
  }
  sink_.event(event);
}

void Stitcher::move_to(Thread& thread, const LanePointer& lane, const Moment& now) {
  // A lane that was given up while the thread was on it has no one else to close it.
  if (thread.lane.use_count() == 1) thread.lane->close(now);
  thread.lane->switch_out(now);
  thread.lane = lane;
  thread.lane->switch_in(now);
}

void Stitcher::change_lane(Thread& thread, const Record& record, const Moment& now) {
  auto& fibers = thread.process->fibers;
  const uint64_t key = record.word(0);
  if (record.id == wire::id(wire::LaneChange::finished)) {
    if (auto finished = fibers.extract(key)) finished.mapped()->close(now);
    return;
  }
  LanePointer& lane = key == 0 ? thread.own_lane : fibers[key];
  if (!lane) lane = new_lane();
  move_to(thread, lane, now);
  thread.fiber = key;
}

void Stitcher::change_stack(Thread& thread, const Record& record, const Moment& now) {
  auto& contexts = thread.process->contexts;
  const Range range{record.word(0), record.word(1)};
  switch (static_cast<wire::StackChange>(record.id)) {
    case wire::StackChange::signal_stack: thread.signal_stack = range; return;
    case wire::StackChange::suspended: thread.lane->resume_address = record.word(0); return;
    case wire::StackChange::context_made:
      if (range.start >= range.end) return;
      for (auto old = contexts.upper_bound(range.start);
           old != contexts.end() && old->second.stack.start < range.end;) {
        old->second.lane->close(now);
        old = contexts.erase(old);
      }
      contexts[range.end] = {range, new_lane()};
      contexts[range.end].lane->switch_out(now);
      return;
    case wire::StackChange::registers: {
      Origin& origin = origin_of(thread);
      origin.registers.assign(record.words.begin(), record.words.end());
      origin.stack.clear();
      origin.image = thread.process->image;
      origin.program = thread.process->program;
      return;
    }
    case wire::StackChange::copied:
      if (auto& stack = origin_of(thread).stack; stack.size() < STACK_COPY_PAGES)
        stack[record.word(0)] = record.bytes;
      return;
    case wire::StackChange::jumped: break;
    default: return;
  }
  const uint64_t target = record.word(0);
  const auto context = contexts.upper_bound(target);
  if (context != contexts.end() && context->second.stack.holds(target)) {
    move_to(thread, context->second.lane, now);
  } else if (!thread.signal_stack.holds(target)) {
    const auto fiber = thread.process->fibers.find(thread.fiber);
    move_to(thread, fiber == thread.process->fibers.end() ? thread.own_lane : fiber->second, now);
  }
  // A lane that resumes where swapcontext left it has skipped nothing.
  if (std::exchange(thread.lane->resume_address, 0) == target) return;
  thread.lane->unwind_to(now, {target, thread.signal_stack.holds(target)}, ~uint64_t{0});
}

void Stitcher::start_thread(Thread& thread, const Record& record) {
  thread.pid = record.word(0);
  thread.tid = record.word(1);
  thread.process = &processes_[thread.pid];
  ++thread.process->threads;
  thread.lane = thread.own_lane = new_lane();
  const auto fork = forks_.extract(record.word(2));
  if (!fork) return;
  const Inheritance& parent = fork.mapped();
  thread.script_ids = parent.script_ids;
  thread.signal_stack = parent.signal_stack;
  thread.fiber = parent.fiber;
  thread.process->image = parent.image;
  thread.process->program = parent.program;
  const Moment now{time_, thread.pid, thread.tid, sink_};
  if (thread.fiber != 0)
    move_to(thread, thread.process->fibers.try_emplace(thread.fiber, new_lane()).first->second, now);
  if (const auto same = processes_.find(parent.pid); keep_ == Keep::definitions && same != processes_.end()) {
    thread.process->arguments = same->second.arguments;
    thread.process->lock = same->second.lock;
  }
  sink_.forked(parent.pid, thread.pid);
  thread.lane->inherit(now, parent.frames);
}

void Stitcher::end_thread(Thread& thread, const Moment& now) {
  if (thread.process == nullptr) return;
  end_wait(thread, now, End::open);
  thread.lane->close(now);
  thread.own_lane->close(now);
  if (--thread.process->threads == 0) {
    close_shared_lanes(*thread.process, now);
    processes_.erase(thread.pid);
  }
  thread.process = nullptr;
}

void Stitcher::exec(Thread& thread, const Record& record, const Moment& now) {
  thread.lane->return_syscall(now, 0, {});
  thread.lane->close(now);
  thread.own_lane->close(now);
  close_shared_lanes(*thread.process, now);
  thread.tid = thread.pid;
  thread.lane = thread.own_lane = new_lane();
  thread.fiber = 0;
  thread.signal_stack = {};
  Event event = thread.lane->event(EventType::exec, {now.time, thread.pid, thread.tid, sink_});
  // Where the agent reports the exec, it has named its image already.
  if (!record.words.empty()) thread.process->image.reset();
  thread.process->program = event.lane;
  event.arguments = record.words;
  event.text = record.bytes.substr(0, record.bytes.size() - (record.bytes.ends_with('\0') ? 1 : 0));
  thread.process->arguments = event.text;
  thread.process->lock.clear();
  sink_.event(event);
}

// An image's modules may come a little before its first thread, so the newest are spared.
void Stitcher::meet_image(uint64_t newest) {
  constexpr size_t kSpared = 256;
  if (!images_.insert(newest).second || images_.size() <= kSpared || newest % 32 != 0) return;
  std::set<std::optional<uint64_t>> live;
  for (const auto& [pid, process] : processes_) live.insert(process.image);
  for (const auto& [token, fork] : forks_) live.insert(fork.image);
  for (const uint64_t image : std::vector(images_.begin(), std::prev(images_.end(), kSpared))) {
    if (live.contains(image)) continue;
    images_.erase(image);
    definitions_.erase(image);
    sink_.image_ended(image);
  }
}

void Stitcher::close_process(uint32_t pid, uint64_t time) {
  for (auto& [number, thread] : threads_) {
    if (thread.pid != pid || thread.process == nullptr) continue;
    const Moment now{time, pid, thread.tid, sink_};
    thread.lane->close(now);
    thread.own_lane->close(now);
    close_shared_lanes(*thread.process, now);
  }
}

void Stitcher::close_shared_lanes(Process& process, const Moment& now) {
  for (const auto& [key, lane] : std::exchange(process.fibers, {})) lane->close(now);
  for (const auto& [end, context] : std::exchange(process.contexts, {})) context.lane->close(now);
}

}  // namespace stratrace::stitch
