#include "agent/backtrace.h"

#include <unwind.h>

#include <utility>

// The linker's names for where the agent starts and where its code ends.
// NOLINTNEXTLINE(bugprone-reserved-identifier)
extern "C" [[gnu::visibility("hidden")]] const char __ehdr_start[], __etext[];

namespace stratrace::agent {
namespace {

struct Walk {
  _Unwind_Trace_Fn visit;
  void* argument;
  decltype(&_Unwind_GetIP) get_address;
  bool past_hook;
};

_Unwind_Reason_Code visit_frame(_Unwind_Context* context, void* argument) {
  Walk& walk = *static_cast<Walk*>(argument);
  const auto* address = reinterpret_cast<const char*>(walk.get_address(context));
  // The first frame outside the agent is the hooked call itself.
  if ((address >= __ehdr_start && address < __etext) || !std::exchange(walk.past_hook, true))
    return _URC_NO_REASON;
  return walk.visit(context, walk.argument);
}

}  // namespace

void take_backtrace(Registers& registers, HookFrame& frame, int32_t distance_to_get_address) {
  const auto [arguments] = registers.call_arguments();
  const auto visit = reinterpret_cast<_Unwind_Trace_Fn>(arguments[0]);
  if (visit == visit_frame) return;
  Walk walk{visit, reinterpret_cast<void*>(arguments[1]),
            reinterpret_cast<decltype(&_Unwind_GetIP)>(frame.hooked_address() + distance_to_get_address),
            false};
  registers.set_value(
      reinterpret_cast<decltype(&_Unwind_Backtrace)>(frame.hooked_address())(visit_frame, &walk));
  frame.trampoline = reinterpret_cast<uint64_t>(&skip_hooked_function);
}

}  // namespace stratrace::agent
