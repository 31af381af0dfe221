#include "usdt/spans.h"

#include <atomic>

#include "abi/usdt_site.h"
#include "usdt/provider.h"

namespace stratrace::usdt {

uint64_t begin_span(wire::Layer layer, std::string_view name) {
  static std::atomic<uint64_t> last;
  if (!STRATRACE_USDT_ENABLED("stratrace", "span__begin")) return 0;
  char text[1024];
  copy_string(text, name, sizeof text);
  const uint64_t number = ++last;
  asm volatile(STRATRACE_USDT_SITE("stratrace", "span__begin", "8@%0 8@%1 4@%2")
                   STRATRACE_USDT_TYPES("stratrace", "span__begin", "Szu")
               :
               : "r"(text), "r"(number), "r"(wire::id(layer))
               : "memory");
  return number;
}

void end_span(uint64_t number, wire::End end) {
  if (number == 0) return;
  asm volatile(STRATRACE_USDT_SITE("stratrace", "span__end", "8@%0 4@%1")
                   STRATRACE_USDT_TYPES("stratrace", "span__end", "zu")
               :
               : "r"(number), "r"(wire::id(end)));
}

}  // namespace stratrace::usdt
