// A libFuzzer target for the collector: whatever a traced process writes to its ring, the tracer goes on.
#include <unistd.h>

#include "collect/collector.h"
#include "views.h"

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace stratrace;
  constexpr size_t kPreamble = 2;
  if (size < kPreamble) return 0;
  fuzz::show(data[0], [&](recording::BlockSink& sink) {
    static collect::SharedArena arena;
    static collect::Clock clock;
    probes::FunctionTable functions;
    functions.intern({0, std::string("open\0libc.so.6\0ipi\0", 19)});
    functions.intern({wire::NativeTraits::kUsdt, std::string("stratrace:span-begin\0library\0vsll\0", 34)});
    Notes notes;
    recording::BlockEncoder encoder(sink, 1024);
    collect::Collector collector({arena, nullptr, nullptr, clock, functions, (data[1] & 1) != 0}, encoder,
                                 notes, 1, [](uint32_t) {});

    const ssize_t written =
        pwrite(arena.descriptor(), data + kPreamble, size - kPreamble, wire::ring_offset(0));
    wire::Slot& slot = arena->slots[0];
    slot.pid = slot.tid = 1;
    slot.head = written & ~7;
    slot.dropped = data[1] >> 1;
    slot.state = wire::SlotState::live;
    arena->slots_used = 1;
    collector.round(true);
    collector.process_exited(1);
    collector.round(true);
    collector.sum_up();
    encoder.flush();
  });
  return 0;
}
