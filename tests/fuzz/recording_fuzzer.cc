// A libFuzzer target for recordings: whatever a file holds, each view reads it or says that it is damaged.
#include <fuzzer/FuzzedDataProvider.h>
#include <unistd.h>

#include "recording/recording_file.h"
#include "views.h"

namespace {

using namespace stratrace;

void as_file(FuzzedDataProvider& input, recording::BlockSink& sink) {
  File file = File::in_memory("recording");
  file.write(input.ConsumeRemainingBytesAsString());
  lseek(file.descriptor(), 0, SEEK_SET);
  recording::RecordingReader(std::move(file)).read_into(sink);
}

// The other two go behind the checksums, which a mutation would not pass.

void as_columns(FuzzedDataProvider& input, recording::BlockSink& sink) {
  std::array<std::string, recording::kColumnCount> columns;
  for (std::string& column : columns) column = input.ConsumeRandomLengthString();
  sink.take({columns[0], columns[1], columns[2], columns[3]});
}

void as_records(FuzzedDataProvider& input, recording::BlockSink& sink) {
  recording::BlockEncoder encoder(sink, 1024);
  encoder.select(1);
  encoder.put(wire::Kind::thread_start, 0, 0, std::array<uint64_t, 3>{1, 1, 0});
  for (uint64_t time = 0; input.remaining_bytes() != 0; time += input.ConsumeIntegral<uint8_t>()) {
    const auto small = [&] {
      return input.ConsumeBool() ? input.ConsumeIntegral<uint8_t>() : input.ConsumeIntegral<uint64_t>();
    };
    const auto kind = static_cast<wire::Kind>(input.ConsumeIntegralInRange(0, 31));
    const auto id = input.ConsumeIntegralInRange<uint32_t>(0, 511);
    std::vector<uint64_t> words(input.ConsumeIntegralInRange<size_t>(0, 8));
    std::ranges::generate(words, small);
    encoder.put(kind, id, time, words, input.ConsumeBool() ? input.ConsumeRandomLengthString(200) : "");
  }
  encoder.flush();
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  FuzzedDataProvider input(data, size);
  const auto feed = input.PickValueInArray({as_file, as_columns, as_records, as_records});
  fuzz::show(input.ConsumeIntegral<uint8_t>(), [&](recording::BlockSink& sink) { feed(input, sink); });
  return 0;
}
