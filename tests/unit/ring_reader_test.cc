#include "collect/ring_reader.h"

#include <catch2/catch.hpp>
#include <random>

namespace {

using namespace stratrace;
using wire::Kind;

constexpr size_t kRingSize = 1 << 16;

struct Ring {
  void write(std::initializer_list<uint64_t> record) {
    std::copy(record.begin(), record.end(), &words[head % kRingSize / 8]);
    head += record.size() * 8;
  }

  // Checks that all it is given lies within the ring.
  bool operator()(uint32_t header, int64_t time, const uint64_t* first) {
    return (*this)(header, time, {first, wire::count_of(header)}, {});
  }
  bool operator()(uint32_t header, int64_t time, std::span<const uint64_t> its_words,
                  std::string_view bytes) {
    REQUIRE(its_words.data() + its_words.size() + wire::padded(bytes.size()) / 8 <=
            words.data() + words.size());
    seen.emplace_back(wire::id_of(header), time, its_words.empty() ? 0 : its_words.back());
    return true;
  }
  uint64_t read(int64_t latest = INT64_MAX) { return reader.read(head, latest, {}, *this); }

  std::vector<uint64_t> words = std::vector<uint64_t>((kRingSize + wire::kSpillSize) / 8);
  wire::Slot slot{};
  collect::RingReader reader{slot, reinterpret_cast<const std::byte*>(words.data()), kRingSize};
  uint64_t head = 0;
  std::vector<std::tuple<uint32_t, int64_t, uint64_t>> seen;
};

uint64_t first_word(Kind kind, uint32_t id, size_t count, uint64_t time) {
  return wire::header(kind, id, count) | time << 32;
}

}  // namespace

TEST_CASE("records are read whole across the ring's end, with the clock's high half") {
  Ring ring;
  ring.write({first_word(Kind::clock, 0, 1, 0), 5});
  for (uint32_t i = 0; i < 10000; ++i) {
    ring.write({first_word(Kind::native_entry, i, 2, i), 0, uint64_t{i} * 3});
    REQUIRE(ring.read() == 0);
    REQUIRE(ring.seen.back() == std::tuple(i, (int64_t{5} << 32) + i, uint64_t{i} * 3));
  }
}

TEST_CASE("reading stops at a time, and goes on from there") {
  Ring ring;
  for (const uint32_t time : {10, 20, 30}) ring.write({first_word(Kind::script_entry, time, 0, time)});
  ring.read(20);
  CHECK(ring.seen.size() == 2);
  ring.read();
  CHECK(ring.seen.size() == 3);
}

TEST_CASE("garbage is skipped, and never leads outside the ring") {
  std::mt19937_64 random(3);
  Ring ring;
  uint64_t skipped = 0;
  for (int round = 0; round < 300; ++round) {
    for (uint64_t& word : ring.words) word = random() >> random() % 64;
    ring.head += round % 7 == 0 ? random() : random() % kRingSize;
    skipped += ring.read();
    REQUIRE(ring.reader.is_at(ring.head));
  }
  CHECK(skipped > 0);
}
