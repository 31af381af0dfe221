// The agent's own writer against the collector's reader, on two threads of one process, where a thread
// sanitiser can watch them.
#include "agent/ring.h"

#include <unistd.h>

#include <catch2/catch.hpp>
#include <random>
#include <thread>

#include "agent/backlog.h"
#include "collect/ring_reader.h"

namespace {

using namespace stratrace;
using agent::process;
using wire::Kind;

constexpr uint32_t kCalls = 60'000;

// Each call's id is one more than its depth, and is named at each hundredth entry.
void make_calls(unsigned seed) {
  std::mt19937 random(seed);
  agent::claim_ring();
  uint32_t depth = 0;
  for (uint32_t calls = 0; calls < kCalls || depth != 0;) {
    const bool deeper = calls < kCalls && (depth == 0 || random() % 128 > depth);
    if (deeper && calls++ % 100 == 0)
      agent::emit_text(Kind::script_name, 1, std::string(1 + random() % 3000, 'x'));
    const uint64_t words[] = {1, 2, 3};
    const uint32_t id = deeper ? ++depth : depth--;
    agent::append_slowly(wire::header(deeper ? Kind::script_entry : Kind::script_end, id, deeper ? 3 : 0),
                         words);
  }
}

struct Tally {
  bool operator()(uint32_t header, int64_t time, const uint64_t* words) {
    return (*this)(header, time, {words, wire::count_of(header)}, {});
  }
  bool operator()(uint32_t header, int64_t /*time*/, std::span<const uint64_t> words,
                  std::string_view bytes) {
    const Kind kind = wire::kind_of(header);
    if (kind == Kind::script_entry) sound &= wire::id_of(header) == ++depth && words[2] == 3;
    if (kind == Kind::script_end) sound &= wire::id_of(header) == depth--;
    if (kind == Kind::script_name) sound &= bytes.find_first_not_of('x') == std::string_view::npos;
    events += kind == Kind::script_entry || kind == Kind::script_end ? 1 : 0;
    names += kind == Kind::script_name ? 1 : 0;
    return true;
  }

  bool sound = true;
  uint32_t depth = 0;
  uint64_t events = 0;
  uint64_t names = 0;
};

}  // namespace

TEST_CASE("every event is read or counted, at its true depth, and no name is lost") {
  const bool drop = GENERATE(false, true);
  const unsigned seed = GENERATE(1, 2);
  const auto arena = std::make_unique<wire::Arena>();
  std::vector<std::byte> ring(wire::ring_size(0) + wire::kSpillSize);
  agent::Writer writer{.ring = ring.data()};
  arena->tracer = gettid();
  process.arena = arena.get();
  process.writers = &writer;
  process.settings.drop_when_full = drop;
  process.on = true;

  std::atomic<int> stage = 0;
  const std::jthread calling([&] {
    make_calls(seed);
    stage = 1;
    while (stage != 2) std::this_thread::yield();
    agent::flush_before_blocking();
    stage = 3;
  });
  collect::RingReader reader(arena->slots[0], ring.data(), wire::ring_size(0));
  Tally tally;
  // It reads only once the writer has had to wait or drop.
  while (stage == 0 && arena->waiting == 0 && arena->slots[0].dropped == 0) std::this_thread::yield();
  for (int seen = 0; seen != 3; std::this_thread::yield()) {
    seen = stage;
    tally.sound &= reader.read(reader.head(), INT64_MAX, {}, tally) == 0;
    reader.release();
    ++arena->rounds;
    if (seen == 1) stage = 2;
  }
  CHECK(tally.sound);
  CHECK(tally.depth == 0);
  CHECK(tally.names == kCalls / 100);
  CHECK(tally.events + arena->slots[0].dropped == 2 * kCalls);
  CHECK((arena->slots[0].dropped != 0) == drop);
}

TEST_CASE("a backlog that a signal handler has just flushed takes nothing more") {
  const sys::Mapping memory(sizeof(agent::Backlog));
  agent::Backlog& backlog = *memory.as<agent::Backlog>();
  wire::Slot slot{};
  backlog.activate();
  CHECK(backlog.hold(slot, wire::header(Kind::script_entry, 1), {}));
  backlog.flush(slot, [](uint32_t, std::span<const uint64_t>, std::string_view) { return true; });
  CHECK_FALSE(backlog.hold(slot, wire::header(Kind::script_entry, 2), {}));
  CHECK(slot.held + slot.dropped == 0);
}
