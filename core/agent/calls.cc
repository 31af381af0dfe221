#include "agent/calls.h"

#include "agent/captures.h"
#include "agent/ring.h"
#include "agent/stacks.h"

namespace stratrace::agent {
namespace {

using wire::Kind;

std::atomic<uint32_t> stubs_used{1};  // Stub 0 stands for none.

// The stub that `address` lies in, or 0.
uint32_t stub_at(uint64_t address) {
  const uint64_t offset = address - reinterpret_cast<uint64_t>(stubs);
  return offset < uint64_t{STUB_COUNT} * STUB_SIZE ? offset / STUB_SIZE : 0;
}

uint32_t make_stub(uint64_t return_address) {
  if (stubs_used >= STUB_COUNT) return 0;
  const uint32_t stub = stubs_used++;
  if (stub >= STUB_COUNT) return 0;
  const uint32_t caller = stub_at(return_address);
  stub_origins[stub].chain = caller == 0 ? 0 : stub_origins[caller].chain + 1;
  stub_origins[stub].return_address = return_address;
  report_stub(reinterpret_cast<uint64_t>(stubs) + uint64_t{stub} * STUB_SIZE + kStubReturn, return_address);
  return stub;
}

// The stub for a return address, or 0 if they have run out. Entries are only ever added, so this needs no
// lock; the table is twice as large as the supply of stubs.
uint32_t stub_for(uint64_t return_address) {
  uint32_t fresh = 0;
  for (uint32_t bucket = stub_bucket(return_address);; bucket = (bucket + 1) % kStubBuckets) {
    uint16_t stub = stub_index[bucket];
    if (stub == 0) {
      if (fresh == 0) fresh = make_stub(return_address);
      if (fresh == 0 || stub_index[bucket].compare_exchange_strong(stub, fresh)) return fresh;
    }
    if (stub_origins[stub].return_address == return_address) return stub;
  }
}

void drop_stub(uint64_t* return_slot) {
  *return_slot = stub_origins[stub_at(*return_slot)].return_address;
  emit(Kind::native_cut, wire::id(wire::End::replaced));
}

void emit_entry(uint32_t header, const Registers& registers, uint64_t slot_word) {
  const auto [arguments] = registers.call_arguments();
  const uint64_t words[] = {slot_word,    arguments[0], arguments[1], arguments[2],
                            arguments[3], arguments[4], arguments[5]};
  append_words(header, words);
}

}  // namespace

constinit std::atomic<uint16_t> stub_index[kStubBuckets]{};
constinit StubOrigin stub_origins[STUB_COUNT]{};

void on_call(Registers* registers, CallFrame* frame) {
  const auto header = static_cast<uint32_t>(frame->header);
  frame->header = 0;
  if (!reporting()) return;
  // A loop of tail calls would use up the stubs, so past the cap the callee takes over its caller's.
  if (stub_origins[stub_at(frame->return_address)].chain >= kMaxChain) drop_stub(&frame->return_address);
  const uint32_t stub = frame->return_address == 0 ? 0 : stub_for(frame->return_address);
  if (stub == 0) {
    emit(Kind::lost, wire::id(wire::Loss::no_stub), {2});
    return;
  }
  const uint64_t tail_call = stub_origins[stub].chain != 0 ? wire::kTailCall : 0;
  emit_entry(header, *registers, reinterpret_cast<uint64_t>(&frame->return_address) | tail_call);
  frame->header = reinterpret_cast<uint64_t>(stubs) + uint64_t{stub} * STUB_SIZE;
}

void on_return(Registers* registers, uint64_t* return_slot) {
  if (process.settings.copies_at_returns) copy_at_return(*registers, return_slot);
  emit(Kind::native_return, wire::slot_tag(reinterpret_cast<uint64_t>(return_slot)),
       {static_cast<uint64_t>(registers->value())});
}

// The stubs' personality routine. The numbers are those of <unwind.h>.
int on_unwind(int /*version*/, int actions) {
  constexpr int kCleanupPhase = 2;
  constexpr int kContinueUnwind = 8;
  if ((actions & kCleanupPhase) != 0) emit(Kind::native_cut, wire::id(wire::End::unwound));
  return kContinueUnwind;
}

void enter_in_place(uint32_t probe, const Registers& registers, uint64_t* return_slot) {
  const uint64_t tail_call = stub_at(*return_slot) != 0 ? wire::kTailCall : 0;
  emit_entry(wire::header(Kind::native_entry, probe >> 3, 1 + (probe & 7)), registers,
             reinterpret_cast<uint64_t>(return_slot) | tail_call);
}

void adopt_call(uint32_t function, uint64_t* return_slot) {
  if (stub_at(*return_slot) == 0) {
    const uint32_t stub = stub_for(*return_slot);
    if (stub == 0) return;
    *return_slot = reinterpret_cast<uint64_t>(stubs) + uint64_t{stub} * STUB_SIZE + kStubReturn;
  }
  emit(Kind::native_entry, function, {reinterpret_cast<uint64_t>(return_slot)});
}

void restore_real_caller(uint64_t* return_slot) {
  while (stub_at(*return_slot) != 0) drop_stub(return_slot);
}

}  // namespace stratrace::agent
