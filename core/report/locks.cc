#include "report/locks.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <linux/futex.h>
#include <sys/file.h>

#include <cerrno>

#include "support/text.h"
#include "syscalls/decode.h"
#include "wire/glob.h"

namespace stratrace::report {
namespace {

using stitch::Event;
using stitch::Function;
using wire::Layer;

constexpr size_t kMaxReleases = 1 << 16;
constexpr size_t kListedThreads = 2;

constexpr std::string_view kRubyLocking[] = {"Thread::Mutex#lock", "Thread::Mutex#synchronize",
                                             "Monitor#*enter", "Monitor#*synchronize"};
constexpr std::string_view kRubySleeping[] = {
    "Kernel?sleep", "Thread#join",           "Thread#value",
    "Thread.stop",  "Thread::*Queue#*",      "Thread::Mutex#sleep",
    "Primitive*",   "Monitor#wait_for_cond", "Thread::ConditionVariable#wait"};
// threading.py builds these on locks, but nobody is contending.
constexpr std::string_view kPythonIdling[] = {"*wait", "*_wait_for_tstate_lock", "*join", "_shutdown"};

int futex_command(const SystemCall& call) { return static_cast<int>(call.arguments[1]) & FUTEX_CMD_MASK; }

bool locks_a_file(const Function& function, const SystemCall& call) {
  const auto operation = static_cast<int>(call.arguments[1]);
  return (function.name == "flock" && (operation & (LOCK_UN | LOCK_NB)) == 0) ||
         (function.name == "fcntl" && (operation == F_SETLKW || operation == F_OFD_SETLKW));
}

// The libc function, above the innermost script frame, that says what a futex is part of.
const Frame* waiting_function(Stack beneath) {
  constexpr std::string_view kWaiting[] = {"pthread_cond_*", "pthread_*lock",        "pthread_*join*",
                                           "sem_*",          "pthread_barrier_wait", "cnd_*"};
  for (auto frame = beneath.rbegin(); frame != beneath.rend() && !frame->function->is_script(); ++frame) {
    if (wire::any_glob_matches(kWaiting, frame->function->name)) return &*frame;
  }
  return nullptr;
}

bool is_ruby_in(Stack beneath, std::span<const std::string_view> methods) {
  const auto top = std::find_if(beneath.rbegin(), beneath.rend(),
                                [](const Frame& frame) { return frame.function->is_script(); });
  return top != beneath.rend() && top->function->layer == Layer::ruby &&
         wire::any_glob_matches(methods, top->function->name);
}

}  // namespace

void Locks::fork(uint32_t parent, uint32_t child) {
  interpreters_.erase(child);
  if (const auto lock = interpreters_.find(parent); lock != interpreters_.end())
    interpreters_.emplace(child, stitch::InterpreterLock(lock->second));
}

std::string_view Locks::kind_of(Stack beneath, const SystemCall& call, const Event& end) const {
  const Function& function = *end.function;
  if (locks_a_file(function, call)) return "file lock";
  // One of Ruby's sleeping threads watches for signals as well.
  if (function.name == "ppoll") return is_ruby_in(beneath, kRubyLocking) ? "Mutex" : "";
  const int command = futex_command(call);
  if (function.name != "futex" ||
      (command != FUTEX_WAIT && command != FUTEX_WAIT_BITSET && command != FUTEX_LOCK_PI) ||
      syscalls::error_of(static_cast<int64_t>(end.value.value_or(0))) == EAGAIN) {
    return {};
  }

  const Frame* waiter = waiting_function(beneath);
  const std::string_view how = waiter != nullptr ? std::string_view(waiter->function->name) : "";
  const bool condition = how.starts_with("pthread_cond_");
  const uint64_t mutex = condition ? waiter->second_argument : call.arguments[0];
  if (const auto found = interpreters_.find(end.pid);
      found != interpreters_.end() && mutex >= found->second.start && mutex < found->second.end) {
    const stitch::InterpreterLock& lock = found->second;
    if (lock.layer == Layer::python) return how.starts_with("sem_") ? "" : "GIL";
    if (lock.serves_sleepers && is_ruby_in(beneath, kRubySleeping)) return {};
    return lock.serves_sleepers && is_ruby_in(beneath, kRubyLocking) ? "Mutex or GVL" : "GVL";
  }
  if (condition) return is_ruby_in(beneath, kRubyLocking) ? "Mutex" : "";
  if (how.starts_with("sem_")) {
    const Function* from = script_chain(beneath)[0];
    if (from == nullptr || from->layer != Layer::python) return "semaphore";
    const bool idle =
        base_name(from->file) == "threading.py" && wire::any_glob_matches(kPythonIdling, from->name);
    return idle ? "" : "Lock";
  }
  if (how.starts_with("pthread_rwlock_")) return "rwlock";
  // glibc's mutexes, and its own locks, hold 2 while someone waits.
  if (how.starts_with("pthread_mutex_") ||
      (command == FUTEX_WAIT && static_cast<uint32_t>(call.arguments[2]) == 2))
    return "mutex";
  return how.empty() ? "futex" : "";
}

void Locks::enter(Stack beneath, const SystemCall& call, const Event& entry) {
  if (entry.function->name != "futex") return;
  if (const int command = futex_command(call); command != FUTEX_WAKE && command != FUTEX_UNLOCK_PI) return;
  if (releases_.size() == kMaxReleases) releases_.clear();
  releases_[{entry.pid, call.arguments[0]}] = {script_chain(beneath)[0], entry.time};
}

void Locks::leave(Stack beneath, const SystemCall& call, const Event& end, uint64_t duration) {
  const std::string_view kind = kind_of(beneath, call, end);
  if (kind.empty()) return;
  const ScriptChain chain = script_chain(beneath);
  Waits& waits = waits_[{kind, chain[0]}];
  waits.cause.add(chain, duration);
  waits.longest = std::max(waits.longest, duration);
  waits.threads.insert(end.tid);
  if (const auto release = releases_.find({end.pid, call.arguments[0]});
      release != releases_.end() && release->second.time >= end.time - end.duration) {
    ++waits.releasers[release->second.by];
  }
}

void Locks::add_table(Report& report) const {
  Table& table = report.tables.emplace_back(Table{"locks",
                                                  "Locks",
                                                  3,
                                                  {{"waits", Unit::count},
                                                   {"time", Unit::time},
                                                   {"longest", Unit::time},
                                                   {"lock", Unit::name},
                                                   {"threads", Unit::text},
                                                   {"from", Unit::name},
                                                   {"released_by", Unit::text}}});
  for (const auto& [key, waits] : waits_) {
    const size_t listed = std::min(waits.threads.size(), kListedThreads);
    std::string threads =
        fmt::format("{}", fmt::join(waits.threads.begin(), std::next(waits.threads.begin(), listed), ","));
    if (listed < waits.threads.size()) threads += fmt::format(" +{}", waits.threads.size() - listed);
    const auto releaser = std::max_element(waits.releasers.begin(), waits.releasers.end(),
                                           [](const auto& a, const auto& b) { return a.second < b.second; });
    table.rows.push_back({waits.cause.count, waits.cause.time, waits.longest, key.first, threads,
                          name_text(key.second),
                          releaser != waits.releasers.end() ? Cell(name_text(releaser->first)) : Cell()});
  }
  table.rank_by("time");
}

}  // namespace stratrace::report
