// The record: the unit that rings, the collector, recordings and the stitcher all share.
//
// A record is a 32-bit header, a time, up to 14 words and, optionally, bytes. In a ring it is
//
//     word 0    header | low 32 bits of the clock << 32
//     word 1..  the words
//
// so a script entry takes 8 bytes. A `clock` record gives the high half of the time whenever that changes.
// A header whose count is `kLongForm` is followed by one word, `words | bytes << 32`, then the words, then
// the bytes padded to a multiple of 8.
//
// The numbers in this file are part of the recording format.
#pragma once

#include <cstddef>
#include <cstdint>

namespace stratrace::wire {

enum class Kind : uint8_t {
  // id: script function. words: the C stack pointer, if stacks are being copied.
  script_entry = 1,
  // id: script function, or 0 for the innermost. words: End, unless it returned. Script frames inside the one
  // named end with it; if none is named so, nothing ends.
  script_end = 2,
  // id: script function, unique within its image. words: Layer, line. bytes: name, NUL, file.
  script_name = 3,
  // id: native function. words: address of the return slot | kTailCall, then the arguments.
  native_entry = 4,
  // id: slot_tag() of the return slot. words: the value.
  native_return = 5,
  // id: End. The innermost native frame that has a stub will never return.
  native_cut = 6,
  // id: native function. Control passed through code that is not entered by a call.
  native_point = 7,
  // id: number. words: stack pointer, then the arguments. bytes: captures.
  syscall_entry = 8,
  // id: number. words: the result. bytes: captures.
  syscall_return = 9,
  // id: LaneChange. words: the lane's key; 0 is the thread's own lane.
  lane = 10,
  // id: StackChange.
  stack = 11,
  // The thread is forking; the child's thread_start names the same token. words: token.
  fork = 12,
  // id: Mark.
  mark = 13,
  // id: Loss. words: count.
  lost = 14,
  // id: kernel function.
  kernel_entry = 15,
  // id: End. Ends the innermost kernel function.
  kernel_end = 19,

  // From the agent to the collector; never in a recording.
  clock = 16,   // words: high half of the clock.
  forked = 17,  // words: the child's pid.
  unseen = 18,  // id: Unseen. bytes: what it concerns.

  // Written by the tracer.
  select = 20,        // Following records belong to this thread. words: thread number.
  thread_start = 21,  // words: pid, tid, fork token or 0.
  thread_end = 22,
  exec = 23,    // words: entry point. bytes: the arguments, NUL-separated. Without BPF, the agent writes it.
  image = 24,   // The thread's script ids are those of this image. words: image number.
  module = 25,  // words: image number, load bias, start, end, ModuleRole. bytes: path, NUL, build id.
  native_name = 26,  // id: native function. words: NativeTraits. bytes: name, module, signature, aliases.
  note = 27,         // bytes: one thing that the run could not see.
  watermark = 28,    // No later record has an earlier time. id: 1 if someone is watching.
  plan = 29,         // words: wall clock at time 0. bytes: NUL-separated `key=value` settings.
  kernel_name = 30,  // id: kernel function. bytes: its name.
};

enum class Layer : uint8_t { perl, python, ruby, native, syscall, kernel };
enum class End : uint8_t { returned, unwound, suspended, replaced, open };
enum class LaneChange : uint8_t { switched, finished };

enum class StackChange : uint8_t {
  jumped,        // longjmp or a context switch. words: the new stack pointer.
  suspended,     // swapcontext. words: the stack pointer at which this lane will resume.
  context_made,  // makecontext. words: start and end of its stack.
  signal_stack,  // sigaltstack. words: start and end.
  registers,     // A copy of the stack follows, for the next entry or point. words:
                 // machine::kUnwindingRegisters.
  copied,        // words: address. bytes: that part of the stack.
  interrupted,   // As `registers`, for the next of the kernel's marks.
  stub,  // words: the address that a new return stub is returned to; the return address that it stands for.
};

enum class Mark : uint8_t {
  plain_program,  // The image holds no interpreter, so it has no start-up to fold.
  script_start,   // The interpreter's own start-up is over.
  task,           // The next script entry is a step of the task that the bytes name.
  agent_left,     // The agent has turned itself off in this process, so its frames will not be seen to end.
  // Where the script is, for the next system call. words: line; a script function whose file it is, or else
  // 0. bytes: the file.
  script_line,

  // From the kernel. A wait runs from one of the first three to `awake`.
  asleep,  // words: the kernel functions that it sleeps in, innermost first.
  preempted,
  waiting_for_tracer,
  awake,
  major_fault,  // words: address.
  signal,       // words: number, sender's pid or 0, faulting address or 0.
  child,        // words: pid, tid.
  exit,         // words: wait status.

  // bytes: four words. The Layer; the start and end of what holds the GIL or GVL; 1 if sleepers use its
  // mutex.
  interpreter_lock,

  attached,    // The process was running already. bytes: its arguments, NUL-separated.
  inferring,   // words: whether the entries that follow are of frames that were open already.
  open_frame,  // words: as for AgentApi::open_frame.

  // For D scripts; see copy_rule.h.
  processor,  // words: CPU, the thread's CPU time, 1 if that runs on until the next such mark.
  identity,   // words: uid, gid, parent's pid.
  // For the native entry or return that follows. words: its return slot, plus 1 for a return; the address; 1
  // if what follows the bytes is unreadable; how many copies came before for that event. bytes: the memory.
  memory,
  // words: the interval; the program counter if it is the kernel's, else 0; the same for the user's. bytes: a
  // 32-bit id for each kernel function on the stack, innermost first.
  sample,
};

enum class Loss : uint8_t {
  kernel_buffer_full,
  ring_damaged,
  no_stub,
  script_too_deep,
  ftrace_buffer_full,
  // In a ring, the count of these two is the thread's total so far.
  ring_full,
  ring_overrun,  // The ends of some open frames may be among those lost.
};

// A module of trampolines has no path, and Landmarks in place of a build id.
enum class ModuleRole : uint8_t { library, vdso, agent, adapter, trampolines };

// From `address` on, a thread in the trampolines is as it would be at `original`, with more on its stack.
struct Landmark {
  uint64_t address;
  uint64_t original;
  uint64_t pushed;
};

enum class Unseen : uint8_t {
  static_program,
  privileged_program,
  foreign_program,
  unreadable_program,
  tracer_unreachable,
  nested_tracer,
  too_many_functions,
  debugged,
  adapter_limit,  // The bytes are the whole message.
};

struct NativeTraits {
  static constexpr uint64_t kNoStub = 1;
  // A USDT probe (see usdt.h). Its name is `provider:probe`, and the function that holds it stands for
  // aliases.
  static constexpr uint64_t kUsdt = 2;
};

inline constexpr unsigned kCountShift = 5;
inline constexpr unsigned kIdShift = 9;
inline constexpr uint32_t kMaxId = (1U << (32 - kIdShift)) - 1;
inline constexpr uint32_t kLongForm = 15;
inline constexpr size_t kMaxWords = 14;
inline constexpr size_t kMaxBytes = 8448;
inline constexpr size_t kMaxRecordSize = 16 + kMaxWords * 8 + kMaxBytes;
inline constexpr uint64_t kTailCall = 1;

constexpr uint32_t header(Kind kind, uint32_t id = 0, size_t count = 0) {
  return static_cast<uint32_t>(kind) | static_cast<uint32_t>(count) << kCountShift | id << kIdShift;
}
constexpr Kind kind_of(uint32_t header) { return static_cast<Kind>(header & 31); }
constexpr uint32_t count_of(uint32_t header) { return header >> kCountShift & 15; }
constexpr uint32_t id_of(uint32_t header) { return header >> kIdShift; }
constexpr uint32_t slot_tag(uint64_t return_slot) { return return_slot >> 3 & kMaxId; }
constexpr size_t padded(size_t bytes) { return (bytes + 7) & ~size_t{7}; }

template <typename Enum>
constexpr uint32_t id(Enum value) {
  return static_cast<uint32_t>(value);
}

}  // namespace stratrace::wire
