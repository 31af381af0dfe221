// Call probes: an adapter driven with no agent, whose entries and ends become USDT probes.
//
// A package's probes library is the language's adapter, this, and the language's probes.cc. It is a second
// copy of the adapter, so a tracer's own can be in the same process.
#pragma once

#include <atomic>
#include <string>
#include <utility>

#include "abi/usdt_site.h"
#include "wire/adapter.h"

// The operands are 64 bits wide.
#define STRATRACE_CALL_PROBE(provider, name, types, operands, ...)                                       \
  asm volatile(STRATRACE_USDT_SITE(provider, name, operands) STRATRACE_USDT_TYPES(provider, name, types) \
               :                                                                                         \
               : __VA_ARGS__)

#define STRATRACE_LISTENS(provider, kind) \
  (STRATRACE_USDT_ENABLED(provider, kind "__entry") | STRATRACE_USDT_ENABLED(provider, kind "__return"))

namespace stratrace::call_probes {

// What the adapter exports; see wire/adapter.h.
void start_adapter(const wire::AgentApi* api, void* first_argument) asm("stratrace_adapter_start");
wire::Attachment attach_adapter(const wire::AgentApi* api) asm("stratrace_adapter_attach");

struct Callee {
  std::string owner;  // Its package or class.
  std::string name;
  std::string file;
  int64_t line;  // 0 if it is written in C.
};

// Each language defines these.
bool has_probes(const Callee& callee);
void fire_entry(const Callee& callee);
void fire_return(const Callee& callee);

// A return fires only if its entry did, in the same session.
extern wire::AgentApi api;
extern std::atomic<uint32_t> session;

// Begins a new session, with the probes on or off.
inline void switch_session(bool on) { session += session % 2 == (on ? 1 : 0) ? 2 : 1; }

}  // namespace stratrace::call_probes
