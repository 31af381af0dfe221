#include "agent/stacks.h"

#include <cstring>

#include "agent/inline_source.h"
#include "agent/ring.h"
#include "wire/glob.h"

namespace stratrace::agent {
namespace {

using wire::Kind;
using wire::StackChange;

constexpr size_t kBits = 64;
constinit std::atomic<uint64_t> copying_functions[(size_t{wire::kMaxId} + 1) / kBits]{};

}  // namespace

// The unwinding starts in this function.
[[gnu::noinline]] void report_stack_copy() {
  if (!reporting()) return;
  const Quiet quiet;  // So that no handler's copy, and no sample, comes in the middle.
  uint64_t registers[STACK_REGISTER_COUNT];
  read_unwinding_registers(registers);
  if (!SlowRecord(Kind::stack, wire::id(StackChange::registers), registers)) return;
  const uint64_t end = stack_limit(registers[1], sys::word(thread_pointer()));
  for (uint64_t page = 0; page < STACK_COPY_PAGES; ++page) {
    const uint64_t address = (registers[1] / wire::kPageSize + page) * wire::kPageSize;
    if (address > end) break;
    SlowRecord record(Kind::stack, wire::id(StackChange::copied), {&address, 1});
    const size_t size = record ? read_safely(record.room().data(), address, wire::kPageSize) : 0;
    if (size == 0) break;
    record.grow(size);
  }
}

void report_stub(uint64_t stub_return, uint64_t real_return) {
  if (process.settings.copy_stacks)
    emit(Kind::stack, wire::id(StackChange::stub), {stub_return, real_return});
}

void choose_stack_copies(wire::FunctionId function, std::string_view name) {
  for (const char* entry = process.settings.script_globs; *entry != '\0'; entry += std::strlen(entry) + 1) {
    if (*entry == '^' && wire::glob_matches(entry + 1, name))
      copying_functions[function / kBits] |= uint64_t{1} << function % kBits;
  }
}

bool wants_stack_copy(wire::FunctionId function) {
  return (copying_functions[(function & wire::kMaxId) / kBits].load(std::memory_order_relaxed) >>
              function % kBits &
          1) != 0;
}

}  // namespace stratrace::agent
