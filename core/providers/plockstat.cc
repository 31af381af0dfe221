// plockstat: pthread mutexes and read-write locks, from probes on libc's functions. A thread blocks when one
// of those makes a futex wait.
#include <linux/futex.h>
#include <sys/syscall.h>

#include <algorithm>

#include "providers/dispatcher.h"
#include "recording/block.h"
#include "views/text_output.h"

namespace stratrace::providers {
namespace {

using stitch::EventType;
using stitch::Layer;

constexpr char kModule[] = "libc.so.6";

enum Step : uint8_t { kAcquire, kBlock, kBlocked, kRelease, kError, kStepCount };
constexpr const char* kSteps[] = {"acquire", "block", "blocked", "release", "error"};

constexpr unsigned kTries = 1 << kAcquire | 1 << kError;
constexpr unsigned kWaits = kTries | 1 << kBlock | 1 << kBlocked;
constexpr unsigned kUnlocks = 1 << kRelease | 1 << kError;
constexpr unsigned kLends = 1 << kRelease | 1 << kAcquire;  // The mutex is let go for the length of the call.

struct Operation {
  std::string_view function;
  unsigned steps;
  bool writes = false;

  [[nodiscard]] bool has(unsigned step) const { return (steps >> step & 1) != 0; }
  [[nodiscard]] bool is_rw() const { return function.starts_with("pthread_rwlock"); }
  [[nodiscard]] d::ProbeName probe(unsigned step) const {
    return {"plockstat", kModule, std::string(function),
            fmt::format("{}-{}", is_rw() ? "rw" : "mutex", kSteps[step])};
  }
};

constexpr Operation kOperations[] = {
    {"pthread_mutex_lock", kWaits},
    {"pthread_mutex_timedlock", kWaits},
    {"pthread_mutex_clocklock", kWaits},
    {"pthread_mutex_trylock", kTries},
    {"pthread_mutex_unlock", kUnlocks},
    {"pthread_cond_wait", kLends},
    {"pthread_cond_timedwait", kLends},
    {"pthread_cond_clockwait", kLends},
    {"pthread_rwlock_rdlock", kWaits},
    {"pthread_rwlock_timedrdlock", kWaits},
    {"pthread_rwlock_clockrdlock", kWaits},
    {"pthread_rwlock_tryrdlock", kTries},
    {"pthread_rwlock_wrlock", kWaits, true},
    {"pthread_rwlock_timedwrlock", kWaits, true},
    {"pthread_rwlock_clockwrlock", kWaits, true},
    {"pthread_rwlock_trywrlock", kTries, true},
    {"pthread_rwlock_unlock", kUnlocks},
};

template <typename Visit>
void for_each_step(const d::Description& description, const Visit& visit) {
  if (!names_provider(description, "plockstat")) return;
  for (const Operation& operation : kOperations) {
    for (unsigned step = 0; step < kStepCount; ++step) {
      const d::ProbeName probe = operation.probe(step);
      if (operation.has(step) && d::field_matches(description.module, probe.module) &&
          d::field_matches(description.function, probe.function) &&
          d::field_matches(description.name, probe.name)) {
        visit(operation, step);
      }
    }
  }
}

class Plockstat : public Provider {
  struct Site {
    const Operation* operation = nullptr;
    std::array<d::Enablings, kStepCount> enablings;
  };
  struct Call {
    uint64_t lock;
    uint32_t depth;
    const stitch::Function* function;
    bool writes;
    bool blocked = false;
  };

  [[nodiscard]] bool claims(const d::Description& description) const override {
    return names_provider(description, "plockstat");
  }

  Match match(const d::Description& description, Subject& /*subject*/) override {
    Match found{.of_process = true};
    for_each_step(description, [&](const Operation& operation, unsigned step) {
      found.probes.push_back(operation.probe(step));
    });
    return found;
  }

  void prepare(const Request& request, session::Options& options) override {
    request.refuse_copies("it has only the lock's address");
    options.native_layer = true;
    const auto trace = [&](std::string_view function) {
      std::string glob = fmt::format("{}:{}", kModule, function);
      if (!std::ranges::contains(options.native_globs, glob)) options.native_globs.push_back(glob);
      options.captures.native.push_back({glob, 2});
      return glob;
    };
    for_each_step(request.description, [&](const Operation& operation, unsigned step) {
      const std::string glob = trace(operation.function);
      const bool blocks = step == kBlock || step == kBlocked;
      options.syscall_layer |= blocks;
      // Only the acquisition tells a writer's release from a reader's.
      if (operation.is_rw() && operation.steps == kUnlocks) trace("pthread_rwlock_*wrlock");
      if (!request.wants_stack()) return;
      if (blocks) {
        options.captures.stacks.syscalls.insert(SYS_futex);
      } else {
        options.captures.stacks.native_globs.insert(glob);
      }
    });
  }

  Site site_of(const stitch::Function& function) {
    const Operation* operation = std::ranges::find(kOperations, function.name, &Operation::function);
    if (operation == std::end(kOperations) || function.module != kModule) return {};
    Site site{operation};
    for (unsigned step = 0; step < kStepCount; ++step) {
      site.enablings[step] = enablings_named(
          [&](const d::Description& description) {
            std::optional<d::ProbeName> name;
            for_each_step(description, [&](const Operation& other, unsigned other_step) {
              if (&other == operation && other_step == step) name = operation->probe(step);
            });
            return name;
          },
          true);
    }
    return site;
  }

  const Site& site(const stitch::Function& function) {
    return sites_.get(function, [this](const stitch::Function& it) { return site_of(it); });
  }

  // The arguments are those of Solaris: the lock; for a read-write lock, whether it is for writing; the
  // outcome.
  void fire_step(const Call& call, Step step, d::Firing firing, uint64_t outcome = 0) {
    const Site& at = site(*call.function);
    const uint64_t arguments[] = {call.lock, at.operation->is_rw() ? call.writes : outcome,
                                  at.operation->is_rw() ? outcome : 0};
    firing.arguments = arguments;
    firing.is_frame = false;
    fire(at.enablings[step], firing);
  }

  void event(const stitch::Event& event, d::Firing& firing) override {
    if (!firing.is_frame) return;
    if (event.function->layer == Layer::syscall) return take_syscall(event, firing);
    if (event.function->layer != Layer::native) return;
    const Operation* operation = site(*event.function).operation;
    if (operation == nullptr) return;
    if (event.type == EventType::entry) {
      enter(*operation, event, firing);
    } else {
      leave(*operation, event, firing);
    }
  }

  // A release is fired before it is made, so that it cannot follow the acquisition that it allows.
  void enter(const Operation& operation, const stitch::Event& entry, const d::Firing& firing) {
    const size_t argument = operation.steps == kLends ? 1 : 0;
    Call call{argument < entry.arguments.size() ? entry.arguments[argument] : 0, entry.depth, entry.function,
              operation.writes};
    if (operation.is_rw() && operation.has(kRelease))
      call.writes = written_.erase({entry.pid, call.lock}) != 0;
    calls_[entry.lane].push_back(call);
    fire_step(call, kRelease, firing);
  }

  void leave(const Operation& operation, const stitch::Event& end, const d::Firing& firing) {
    std::vector<Call>& calls = calls_[end.lane];
    while (!calls.empty() && calls.back().depth > end.depth) calls.pop_back();
    if (calls.empty() || calls.back().depth != end.depth) return;  // It was entered before the tracing began.
    const Call call = calls.back();
    calls.pop_back();
    const auto error = static_cast<int>(end.value.value_or(ECANCELED));
    // A wait on a condition has its mutex back however it ends, unless it never let go.
    const bool acquired =
        error == 0 || error == EOWNERDEAD || (operation.steps == kLends && error != EINVAL && error != EPERM);
    if (call.blocked) fire_step(call, kBlocked, firing, acquired ? 1 : 0);
    if (acquired && operation.writes) written_.insert({end.pid, call.lock});
    if (acquired) fire_step(call, kAcquire, firing);
    if (!acquired && error != EBUSY) fire_step(call, kError, firing, error);
  }

  void take_syscall(const stitch::Event& event, const d::Firing& firing) {
    if (event.type != EventType::entry || event.function->number != SYS_futex || event.arguments.size() < 2)
      return;
    const auto calls = calls_.find(event.lane);
    if (calls == calls_.end() || calls->second.empty()) return;
    Call& call = calls->second.back();
    const int command = static_cast<int>(event.arguments[1]) & FUTEX_CMD_MASK;
    if (command != FUTEX_WAKE && call.depth + 1 == event.depth && !std::exchange(call.blocked, true))
      fire_step(call, kBlock, firing);
  }

  void record(const recording::Record& record, d::Firing& firing) override {
    if (record.kind == wire::Kind::thread_end) calls_.erase(firing.lane);
  }

  views::PerFunction<Site> sites_;
  // By lane. A signal handler's may be inside another.
  std::unordered_map<uint64_t, std::vector<Call>> calls_;
  std::set<std::pair<uint32_t, uint64_t>> written_;  // The locks held for writing, with their pids.
};

}  // namespace

std::unique_ptr<Provider> plockstat_provider() { return std::make_unique<Plockstat>(); }

}  // namespace stratrace::providers
