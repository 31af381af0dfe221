// What the fuzzers of traces share: a way to put their blocks through one of the views.
#pragma once

#include <fcntl.h>

#include <functional>

#include "exports/formats.h"
#include "report/profile.h"
#include "stitch/stitcher.h"
#include "views/flow.h"
#include "views/repeats.h"
#include "views/truss.h"

namespace stratrace::fuzz {

inline File nowhere() { return File(open("/dev/null", O_WRONLY | O_CLOEXEC)); }

// Any exception but Error is a fault.
inline void show(uint8_t choice, const std::function<void(recording::BlockSink&)>& feed) {
  const auto run = [&](
                       stitch::EventSink& sink, const std::function<void()>& after = [] {}) {
    stitch::Stitcher stitcher(sink, stitch::Stitcher::Keep::definitions);
    try {
      feed(stitcher);
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): refusing the input is a right answer.
    }
    struct : recording::BlockSink {
      void take(const recording::Block& /*block*/) override {}
    } discard;
    recording::BlockEncoder checkpoint(discard, 4096);
    stitcher.write_checkpoint(checkpoint);
    stitcher.finish();
    after();
  };
  if (choice %= 8; choice == 0) {
    views::Flow flow(nowhere(), {}, true, false);
    views::Repeats repeats(flow);
    run(repeats);
  } else if (choice == 1) {
    views::Truss truss(nowhere(), {.counts = true, .follow = true, .on_cpu = true});
    run(truss);
  } else if (choice == 2) {
    report::Profile profile({true, true, true});
    run(profile, [&] { std::ignore = profile.report(); });
  } else {
    const std::vector<std::string> no_lines;
    run(*exports::kFormats[choice % std::size(exports::kFormats)].make(nowhere(), {true, no_lines}));
  }
}

}  // namespace stratrace::fuzz
