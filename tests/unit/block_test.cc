#include "recording/block.h"

#include <catch2/catch.hpp>
#include <random>

namespace {

using namespace stratrace;
using recording::Block;
using recording::Record;
using Copy = std::tuple<uint32_t, wire::Kind, uint32_t, uint64_t, std::vector<uint64_t>, std::string>;

// Decodes each block afresh, so none can lean on the one before.
struct Decoding : recording::BlockSink {
  void take(const Block& block) override {
    ++blocks;
    std::make_unique<recording::BlockDecoder>()->decode(block, [&](uint32_t thread, const Record& record) {
      records.emplace_back(thread, record.kind, record.id, record.time,
                           std::vector(record.words.begin(), record.words.end()), record.bytes);
    });
  }
  std::vector<Copy> records;
  int blocks = 0;
};

}  // namespace

TEST_CASE("any records come back from blocks as they went in") {
  std::mt19937_64 random(2);
  Decoding decoded;
  recording::BlockEncoder encoder(decoded, 4096);
  std::vector<Copy> written;
  for (int i = 0; i < 5000; ++i) {
    std::vector<uint64_t> words(random() % (wire::kMaxWords + 1));
    for (uint64_t& word : words) word = random() >> random() % 64;
    const auto& [thread, kind, id, time, its_words, bytes] =
        written.emplace_back(random() % 3, static_cast<wire::Kind>(1 + random() % 15),
                             random() % wire::kMaxId, random() >> random() % 64, words,
                             std::string(random() % 10 == 0 ? random() % (wire::kMaxBytes + 1) : 0, 'x'));
    encoder.select(thread);
    encoder.put(kind, id, time, its_words, bytes);
  }
  encoder.flush();
  CHECK(decoded.blocks > 10);
  CHECK((decoded.records == written));
}

TEST_CASE("a block whose columns disagree is refused") {
  const uint32_t header = wire::header(wire::Kind::native_return, 0, 1);
  const std::string_view headers(reinterpret_cast<const char*>(&header), sizeof header);
  Decoding decoded;
  CHECK_NOTHROW(decoded.take({headers, "\x01", "\x02", ""}));
  CHECK_THROWS_AS(decoded.take({headers, "\x01", "", ""}), recording::Damaged);
  CHECK_THROWS_AS(decoded.take({headers, "\x81", "\x02", ""}), recording::Damaged);
  CHECK_THROWS_AS(decoded.take({headers.substr(1), "\x01", "\x02", ""}), recording::Damaged);
}
