#include "common/call_probes.h"

#include <pthread.h>

#include <algorithm>
#include <cerrno>
#include <map>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "gates/gates.h"
#include "wire/script_names.h"

namespace stratrace::call_probes {
namespace {

using wire::FunctionId;

struct Stack {
  uint32_t session = 0;
  std::vector<FunctionId> frames;
};

constexpr size_t kChunk = 1024;

// Never destroyed: other threads may make calls while the process exits.
struct Shared {
  std::mutex mutex;
  std::map<std::tuple<std::string, std::string, uint32_t>, FunctionId> ids;
  Callee* callees[wire::kMaxId / kChunk + 1] = {};  // They never move, so reading one takes no lock.
  std::unordered_map<uint64_t, Stack> lanes;

  Shared();
}& shared = *new Shared;

Shared::Shared() {
  const auto unlock = [] { shared.mutex.unlock(); };
  pthread_atfork([] { shared.mutex.lock(); }, unlock, unlock);
}

thread_local Stack own_stack;
thread_local Stack* lane_stack;  // Null on the thread's own lane.

Callee& callee_of(FunctionId id) { return shared.callees[id / kChunk][id % kChunk]; }

std::vector<FunctionId>& frames() {
  Stack& stack = lane_stack != nullptr ? *lane_stack : own_stack;
  if (const uint32_t now = session; std::exchange(stack.session, now) != now) stack.frames.clear();
  return stack.frames;
}

template <typename Work>
void keeping_errno(Work work) {
  const int program_errno = errno;
  work();
  errno = program_errno;
}

FunctionId define(wire::Layer layer, std::string_view name, std::string_view file, uint32_t line) {
  if (!wire::is_function(name, line) || wire::is_own_function(name)) return wire::kNotTraced;
  const auto [owner, own_name] = wire::owner_and_name(layer, name);
  const std::scoped_lock lock(shared.mutex);
  wire::ShortFile room;
  file = wire::file_to_keep(file, shared.ids.size(), room);
  Callee callee{std::string(owner), std::string(own_name), std::string(file), line};
  if (!has_probes(callee) || shared.ids.size() == wire::kMaxId) return wire::kNotTraced;
  const auto [entry, added] =
      shared.ids.try_emplace({std::string(name), callee.file, line}, shared.ids.size() + 1);
  const FunctionId id = entry->second;
  if (!added) return id;
  if (shared.callees[id / kChunk] == nullptr) shared.callees[id / kChunk] = new Callee[kChunk];
  callee_of(id) = std::move(callee);
  return id;
}

void enter(FunctionId function) {
  keeping_errno([&] { frames().push_back(function); });
  fire_entry(callee_of(function));
}

void leave(wire::End /*end*/, FunctionId function) {
  std::vector<FunctionId>& open = frames();
  const auto found =
      function == wire::kInnermost ? open.rbegin() : std::find(open.rbegin(), open.rend(), function);
  if (found == open.rend()) return;
  for (const size_t keep = open.rend() - found - 1; open.size() > keep; open.pop_back())
    fire_return(callee_of(open.back()));
}

// Lanes belong to interpreters that have a global lock, which is held here.
void change_lane(wire::LaneChange change, uint64_t key) {
  keeping_errno([&] {
    if (change == wire::LaneChange::switched) {
      lane_stack = key == 0 ? nullptr : &shared.lanes[key];
    } else if (const auto finished = shared.lanes.find(key); finished != shared.lanes.end()) {
      finished
          ->second = {};  // The entry stays, since a thread may point to it and its key is likely to recur.
    }
  });
}

}  // namespace

std::atomic<uint32_t> session;

wire::AgentApi api{
    .enter = enter,
    .leave = leave,
    .define = define,
    .lane = change_lane,
    .mark = [](auto...) {},
    .lost = [](auto...) {},
    .unseen = [](auto...) {},
    .quietly = [](void (*work)(void*), void* argument) { keeping_errno([&] { work(argument); }); },
    .on_stack = agent::call_on_stack,
    .set_locator = [](auto...) {},
    .open_frame = [](auto...) {},
    .session = &session,
};

}  // namespace stratrace::call_probes
