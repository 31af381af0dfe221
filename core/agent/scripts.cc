#include "agent/scripts.h"

#include <dlfcn.h>
#include <link.h>

#include <cerrno>
#include <cstring>

#include "agent/modules.h"
#include "agent/ring.h"
#include "agent/stacks.h"
#include "wire/adapter.h"
#include "wire/glob.h"
#include "wire/script_names.h"

#pragma weak dlopen
#pragma weak dlsym
#pragma weak dlerror
#pragma weak __errno_location

namespace stratrace::agent {
namespace {

using wire::FunctionId;
using wire::Kind;

bool is_selected(std::string_view name, std::string_view file) {
  if (wire::is_own_function(name)) return false;
  bool restricted = false;
  bool chosen = false;
  for (const char* entry = process.settings.script_globs; *entry != '\0'; entry += std::strlen(entry) + 1) {
    const bool picked = wire::glob_picks(entry + 1, name, file);
    if (*entry == '-' && picked) return false;
    restricted |= *entry == '+';
    chosen |= picked;
  }
  return chosen || !restricted;
}

// Functions already defined, so that closures and repeated evals do not use up the ids. Each entry is the
// high bits of a hash, then the id. Forgetting one only costs an id.
constexpr size_t kKnownWays = 4;
constinit std::atomic<uint64_t> known_functions[1 << 14][kKnownWays]{};

uint64_t hash_of(wire::Layer layer, std::string_view name, std::string_view file, uint32_t line) {
  constexpr uint64_t kFactor = 0x9e3779b97f4a7c15;
  uint64_t hash = (uint64_t{line} << 32 | name.size() << 8 | wire::id(layer)) * kFactor;
  for (const std::string_view text : {name, file}) {
    for (const char c : text) hash = (hash ^ hash >> 29 ^ static_cast<uint8_t>(c)) * kFactor;
  }
  return hash ^ hash >> 32;
}

FunctionId define(wire::Layer layer, std::string_view name, std::string_view file, uint32_t line) {
  if (!process.on || !is_selected(name, file)) return wire::kNotTraced;
  wire::ShortFile room;
  file = wire::file_to_keep(file, *process.script_ids, room);
  const uint64_t hash = hash_of(layer, name, file, line);
  const uint64_t tag = hash & ~uint64_t{wire::kMaxId};
  auto& ways = known_functions[hash % std::size(known_functions)];
  std::atomic<uint64_t>* vacant = &ways[hash >> 16 & (kKnownWays - 1)];
  for (std::atomic<uint64_t>& way : ways) {
    // To read a fresh page before writing it would take two faults.
    uint64_t entry = 0;
    way.compare_exchange_strong(entry, 0);
    if (entry != 0 && (entry & ~uint64_t{wire::kMaxId}) == tag) return entry & wire::kMaxId;
    if (entry == 0) vacant = &way;
  }

  if (*process.script_ids > wire::kMaxId) return wire::kNotTraced;
  const FunctionId id = ++*process.script_ids;
  if (id > wire::kMaxId) {
    emit_text(Kind::unseen, wire::id(wire::Unseen::too_many_functions), name);
    return wire::kNotTraced;
  }
  {
    const uint64_t words[] = {wire::id(layer), line};
    SlowRecord record(Kind::script_name, id, words);
    if (!record) return wire::kNotTraced;
    record.add({name.data(), std::min(name.size(), wire::kMaxBytes / 2)});
    record.add(std::string_view("\0", 1));
    record.add(file);
  }
  choose_stack_copies(id, name);
  // Only now, so that no thread can use the id before its name is in a ring.
  *vacant = tag | id;
  return id;
}

void leave(wire::End end, FunctionId function) {
  if (end == wire::End::returned) return append_header(wire::header(Kind::script_end, function));
  emit(Kind::script_end, function, {wire::id(end)});
}

void change_lane(wire::LaneChange change, uint64_t key) {
  emit(Kind::lane, wire::id(change), {key});
  if (change == wire::LaneChange::switched) thread.lane = key;
}

void quietly(void (*work)(void*), void* argument) {
  if (!process.on) return work(argument);
  const Quiet quiet;
  const int program_errno = errno;
  work(argument);
  errno = program_errno;
}

constinit std::atomic<wire::ScriptLine (*)()> locators[wire::id(wire::Layer::native)]{};

void enter(FunctionId function) { append_header(wire::header(Kind::script_entry, function)); }

// So that script frames can be placed among the native ones of a copied stack.
void enter_with_stack_pointer(FunctionId function) {
  if (wants_stack_copy(function)) report_stack_copy();
  emit(Kind::script_entry, function, {sys::word(__builtin_frame_address(0))});
}

void enter_with_line(FunctionId function) {
  report_script_line();
  (process.settings.copy_stacks ? enter_with_stack_pointer : enter)(function);
}

void leave_with_line(wire::End end, FunctionId function) {
  report_script_line();
  leave(end, function);
}

constinit wire::AgentApi api{
    .enter = enter,
    .leave = leave,
    .define = define,
    .lane = change_lane,
    .mark = [](wire::Mark mark, std::string_view text) { emit_text(Kind::mark, wire::id(mark), text); },
    .lost = [](wire::Loss loss, uint64_t count) { emit(Kind::lost, wire::id(loss), {count}); },
    .unseen =
        [](std::string_view text) { emit_text(Kind::unseen, wire::id(wire::Unseen::adapter_limit), text); },
    .quietly = quietly,
    .on_stack = call_on_stack,
    .set_locator = [](wire::Layer layer,
                      wire::ScriptLine (*locate)()) { locators[wire::id(layer)] = locate; },
    .open_frame =
        [](uint32_t index, FunctionId function) {
          emit(Kind::mark, wire::id(wire::Mark::open_frame), {index, function});
        },
    .session = &process.session,
};

const wire::AgentApi* configured_api() {
  api.ruby = process.settings.ruby;
  api.enter = process.settings.copy_stacks ? enter_with_stack_pointer : enter;
  api.leave = process.settings.context.script_line ? leave_with_line : leave;
  if (process.settings.context.script_line) api.enter = enter_with_line;
  return &api;
}

constinit decltype(wire::Attachment::join_thread) joiners[wire::kMaxInterpreters]{};

struct Adapter {
  std::atomic<bool> tried;
  std::atomic<wire::AdapterStart> start;
  char path[1024];
};

constinit Adapter adapters[wire::kMaxAdapters]{};

void load(uint32_t number) {
  Adapter& adapter = adapters[number];
  inject::Connection tracer = call_tracer();
  const inject::Answer answer =
      tracer.ask({.ask = wire::Ask::adapter, .words = {number}}, {}, {adapter.path, sizeof adapter.path - 1});
  if (!answer.ok)
    return emit_text(Kind::unseen, wire::id(wire::Unseen::tracer_unreachable), "the interpreter");

  // The loader takes a name it has met for the library it met, and descriptor numbers recur.
  ShortText<64 + 2 * wire::kMaxAdapters> name;
  name << wire::kLibraryFolder;
  for (uint32_t i = 0; i <= number; ++i) name << "./";
  name << static_cast<unsigned>(answer.descriptors[0].get());
  void* library = dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
  if (library == nullptr) {
    tracer.ask({.ask = wire::Ask::failed, .words = {number}}, dlerror());
    return;
  }
  name_library(static_cast<link_map*>(library)->l_ld, adapter.path);
  adapter.start = reinterpret_cast<wire::AdapterStart>(dlsym(library, "stratrace_adapter_start"));
}

}  // namespace

bool attach_adapters(std::span<const wire::LoadedAdapter> loaded, inject::Connection& tracer) {
  bool all_running = true;
  for (size_t index = 0; index < loaded.size(); ++index) {
    joiners[index] = nullptr;
    const auto attach = reinterpret_cast<wire::AdapterAttach>(loaded[index].attach);
    if (attach == nullptr) continue;
    const auto [running, start, diversions, join] = attach(configured_api());
    all_running &= running;
    adapters[loaded[index].number].tried = true;
    adapters[loaded[index].number].start = start;
    joiners[index] = join;
    if (!diversions.empty())
      tracer.ask({.ask = wire::Ask::divert},
                 {reinterpret_cast<const char*>(diversions.data()), diversions.size_bytes()});
  }
  return all_running;
}

void join_adapters() {
  for (const auto join : joiners) {
    if (join != nullptr) join();
  }
}

void forget_script_functions() {
  // Reading first leaves the pages that were never used untouched.
  for (auto& ways : known_functions) {
    for (std::atomic<uint64_t>& way : ways) {
      if (way.load(std::memory_order_relaxed) != 0) way.store(0, std::memory_order_relaxed);
    }
  }
  for (auto& locator : locators) locator = nullptr;
  for (Adapter& adapter : adapters) {
    if (adapter.tried.load() && adapter.tried.exchange(false)) adapter.start = nullptr;
  }
}

void report_script_line() {
  for (const auto& locator : locators) {
    struct Question {
      wire::ScriptLine (*locate)();
      wire::ScriptLine answer;
    } question{locator, {}};
    if (question.locate == nullptr) continue;
    const Quiet quiet;
    call_keeping_vector_registers(
        [](void* it) { static_cast<Question*>(it)->answer = static_cast<Question*>(it)->locate(); },
        &question);
    if (question.answer.line == 0) continue;
    const uint64_t words[] = {question.answer.line, question.answer.function};
    SlowRecord(Kind::mark, wire::id(wire::Mark::script_line), words).add(question.answer.file);
  }
}

void start_adapter(uint32_t number, void* first_argument) {
  if (!reporting() || number >= wire::kMaxAdapters || dlopen == nullptr) return;
  struct Call {
    uint32_t number;
    void* first_argument;
  } call{number, first_argument};
  quietly(
      [](void* argument) {
        const auto [number, first_argument] = *static_cast<Call*>(argument);
        if (!adapters[number].tried.exchange(true)) load(number);
        if (const wire::AdapterStart start = adapters[number].start) start(configured_api(), first_argument);
      },
      &call);
}

}  // namespace stratrace::agent
