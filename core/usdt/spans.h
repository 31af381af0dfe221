// Named spans. They are the probes stratrace:span-begin and span-end, so other tracers see them too; the
// stitcher makes a script frame of each pair.
#pragma once

#include <string_view>

#include "wire/record.h"

namespace stratrace::usdt {

// Returns the span's number, or 0 if no one is listening.
uint64_t begin_span(wire::Layer layer, std::string_view name);
void end_span(uint64_t number, wire::End end);

}  // namespace stratrace::usdt
