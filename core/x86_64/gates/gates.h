// The processor's side of the agent: the gates in gates.S, and writing a record so that no signal can tear
// it.
#pragma once

#include <ucontext.h>

#include <cstddef>
#include <cstdint>

#include "gates/layout.h"
#include "wire/arena.h"

namespace stratrace::wire {
struct Slip;
}

namespace stratrace::agent {

class Backlog;

// A thread's private view of its ring. All zero means that there is none yet.
struct Writer {
  uint32_t epoch;  // 1 + the high half of the clock that the ring last recorded; 0 closes the fast path.
  uint32_t recorded_epoch;
  std::atomic<uint64_t>* head;
  uint64_t limit;  // The fast path is open while the head is below this.
  uint64_t mask;
  std::byte* ring;
  wire::Slot* slot;
  Backlog* backlog;  // Null until the ring first overflows.
  long tid;          // In its own pid namespace.
};

// The caller-saved registers of the interrupted code. A handler may change them.
struct Registers {
  uint64_t rax, rcx, rdx, rsi, rdi, r8, r9, r10, r11;

  struct Arguments {
    uint64_t words[6];
  };
  [[nodiscard]] Arguments call_arguments() const { return {{rdi, rsi, rdx, rcx, r8, r9}}; }
  [[nodiscard]] Arguments syscall_arguments() const { return {{rdi, rsi, rdx, r10, r8, r9}}; }
  // On entry to glibc's __syscall_cancel_arch(flag, number, six arguments).
  [[nodiscard]] long cancellable_number() const { return static_cast<long>(rsi); }
  [[nodiscard]] Arguments cancellable_arguments(const uint64_t* stack) const {
    return {{rdx, rcx, r8, r9, stack[1], stack[2]}};
  }
  [[nodiscard]] long value() const { return static_cast<long>(rax); }  // Also a system call's number.

  void set_value(uint64_t value) { rax = value; }
  // The answers to a system call's trampoline: the call has been made; make it; make it and then call back.
  void syscall_done(long result) {
    rax = result;
    rcx = 0;
  }
  void syscall_in_place() { rcx = 1; }
  void syscall_in_place_then_hook() { rcx = 2; }
};

// What the entry gate finds on the stack.
struct CallFrame {
  uint64_t header;  // Of the entry record. The handler replaces it with where to go next.
  uint64_t body;
  uint64_t return_address;
};

// What the hook and system call gates find on the stack.
struct HookFrame {
  uint64_t flags;
  uint64_t trampoline;
  uint64_t request;  // wire::Hook | argument << 8
  uint64_t original_pc;
  uint64_t red_zone[16];

  uint64_t* stack_pointer() { return red_zone + 16; }
  [[nodiscard]] uint64_t hooked_address() const { return original_pc - 1; }
};

// What a USDT probe's operands may name, and then its frame.
struct AllRegisters {
  uint64_t words[15];  // Those of Registers, then rbx, rbp and r12 to r15.
  HookFrame frame;
};

struct StubOrigin {
  std::atomic<uint64_t> return_address;
  uint64_t chain;  // How many stubs lie between this one and a real return address.
};

inline constexpr uint64_t kStubReturn = 4;  // Where in a stub its function returns to.
inline constexpr uint64_t kMaxChain = 7;    // The unwinding rule in gates.S has room for no more.
inline constexpr uint32_t kStubBuckets = 1U << (32 - STUB_HASH_SHIFT);

constexpr uint32_t stub_bucket(uint64_t return_address) {
  return static_cast<uint32_t>(return_address) * STUB_HASH_FACTOR >> STUB_HASH_SHIFT;
}

static_assert(offsetof(Writer, epoch) == WRITER_EPOCH && offsetof(Writer, head) == WRITER_HEAD &&
              offsetof(Writer, limit) == WRITER_LIMIT && offsetof(Writer, mask) == WRITER_MASK &&
              offsetof(Writer, ring) == WRITER_RING);
static_assert(wire::header(wire::Kind::native_return, 0, 1) == NATIVE_RETURN_HEADER);
static_assert(wire::kCountShift == 5 && wire::kIdShift == 9 && wire::kTailCall == 1);

#pragma GCC visibility push(hidden)
extern "C" {
// Defined in gates.S.
void gate_entry();
void gate_exit();
void gate_hook();
void gate_syscall();
void skip_hooked_function();
extern const std::byte stubs[];
// Append a record to the thread's ring, or hand it to append_slowly().
void append_header(uint32_t header);
void append_words(uint32_t header, const uint64_t* words);
// Appends a header and `count` words, of which there are some. False if the fast path is closed.
bool try_append(uint32_t header, const uint64_t* words, size_t count);
// Stores the caller's machine::kUnwindingRegisters.
void read_unwinding_registers(uint64_t* words);
// For calling code that is not the agent's from a gate.
void call_keeping_vector_registers(void (*work)(void*), void* argument);
void call_on_stack(void (*work)(void*), void* argument, void* top);

// Defined by the agent, for gates.S.
extern __thread Writer* thread_writer;
extern int64_t restart_pointer_offset;  // From the thread pointer to `rseq_cs`.
extern std::atomic<uint16_t> stub_index[kStubBuckets];
extern StubOrigin stub_origins[STUB_COUNT];
void append_slowly(uint32_t header, const uint64_t* words);
void on_call(Registers* registers, CallFrame* frame);
void on_return(Registers* registers, uint64_t* return_slot);
void on_hook(Registers* registers, HookFrame* frame);
void on_usdt(AllRegisters* registers);
int on_unwind(int version, int actions);
void on_errand(wire::Slip* slip);
}
#pragma GCC visibility pop

// What rt_sigreturn, made with this stack pointer, will seem to return.
inline long value_after_sigreturn(uint64_t stack_pointer) {
  return reinterpret_cast<const ucontext_t*>(stack_pointer)->uc_mcontext.gregs[REG_RAX];
}

inline std::byte* thread_pointer() { return static_cast<std::byte*>(__builtin_thread_pointer()); }

}  // namespace stratrace::agent
