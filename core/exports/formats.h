// The formats of `stratrace export`. Each is a sink that has written its file by the end of finish().
#pragma once

#include <memory>

#include "stitch/event.h"
#include "support/file.h"

namespace stratrace::exports {

struct Source {
  bool top_level;  // False if only some subtrees will come, so that the time between them is nobody's.
  const std::vector<std::string>& closing_lines;  // Complete by the time of finish().
};

using MakeSink = std::unique_ptr<stitch::EventSink>(File file, const Source& source);
MakeSink make_folded, make_html, make_jsonl, make_perfetto, make_pprof;

struct Format {
  std::string_view name;
  bool for_terminals;
  MakeSink* make;
};

inline constexpr Format kFormats[] = {{"jsonl", true, make_jsonl},
                                      {"html", false, make_html},
                                      {"perfetto", false, make_perfetto},
                                      {"pprof", false, make_pprof},
                                      {"folded", true, make_folded}};

}  // namespace stratrace::exports
