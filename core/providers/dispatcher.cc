#include "providers/dispatcher.h"

#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>

#include "recording/block.h"
#include "support/text.h"

namespace stratrace::providers {
namespace {

using stitch::EventType;
using stitch::Layer;
using wire::Kind;
using wire::Mark;

constexpr uint64_t kSecond = 1'000'000'000;
constexpr size_t kMaxUnclaimedForks = 4096;

template <typename Clock>
uint64_t nanoseconds_now() {
  return std::chrono::nanoseconds(Clock::now().time_since_epoch()).count();
}

int error_in(uint64_t result) {
  constexpr uint64_t kFirstRestartCode = 512;  // The kernel's own, which no program sees.
  constexpr uint64_t kLastError = 4095;
  const uint64_t error = -result;
  return error > kLastError ? 0 : error >= kFirstRestartCode ? ERESTART : static_cast<int>(error);
}

}  // namespace

Dispatcher::Dispatcher(Script& script, d::Console& console)
    : machine_(script.program(), console), providers_(script.providers()) {
  for (const char* name : {"BEGIN", "END", "ERROR"}) probe({"dtrace", "", "", name}, false);
  for (const Script::Listed& listed : script.probes()) probe(listed.name, listed.of_process);
  for (const Script::Listed& listed : script.probes())
    enable(listed.name, listed.of_process, listed.clause, 0);
  for (Provider* provider : providers_) {
    provider->dispatcher_ = this;
    provider->machine_ = &machine_;
    if (provider->follows_threads()) listeners_.push_back(provider);
  }
  if ((script.needs() & (d::kUserStack | d::kKernelStack | d::kSymbols)) != 0)
    machine_.world().stacks = &stacks_.emplace();
  const auto pid = static_cast<uint32_t>(getpid());
  own_thread_ = {
      std::make_shared<d::Process>(d::Process{pid, static_cast<uint32_t>(getppid()), getuid(), getgid(),
                                              program_invocation_short_name, program_invocation_name}),
      pid};
}

const d::Probe& Dispatcher::probe(const d::ProbeName& name, bool of_process) {
  return probes_.try_emplace(name, d::Probe{name, static_cast<uint32_t>(probes_.size() + 1), of_process})
      .first->second;
}

d::Enabling Dispatcher::enable(const d::ProbeName& name, bool of_process, uint32_t clause,
                               uint32_t only_pid) {
  const d::Probe& found = probe(name, of_process);
  return {&found, clause,
          enabling_ids_.try_emplace({clause, found.id}, enabling_ids_.size() + 1).first->second, only_pid};
}

d::Firing Dispatcher::own_firing(uint64_t time) {
  own_thread_.cpu = sched_getcpu();
  timespec used{};
  clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
  own_thread_.cpu_time = used.tv_sec * kSecond + used.tv_nsec;
  return {.time = time, .thread = &own_thread_};
}

void Dispatcher::start(uint32_t target) {
  started_ = true;
  d::Machine::World& world = machine_.world();
  world.target = target;
  // Only a recording's plan comes before BEGIN. Each run on it gives the same times, and none of them is 0.
  const bool is_replay = world.wall_clock_at_start != 0;
  world.timestamp_at_start = is_replay ? kSecond : nanoseconds_now<std::chrono::steady_clock>();
  if (!is_replay) world.wall_clock_at_start = nanoseconds_now<std::chrono::system_clock>();
  // The first provider is that of BEGIN, which goes before any other's probe can fire.
  for (Provider* provider : providers_) provider->start();
  machine_.flush();
}

int Dispatcher::conclude() {
  if (!started_) start(0);
  for (Provider* provider : providers_) provider->finish();
  machine_.finish();
  return machine_.exit_status().value_or(0);
}

void Dispatcher::begin(const stitch::Plan& plan) {
  machine_.world().wall_clock_at_start = plan.wall_clock_at_start;
  sees_exits_in_order_ = std::ranges::contains(plan.settings, "syscalls=kernel");
  if (check_plan) check_plan(plan);
}

void Dispatcher::module(const stitch::Module& module) {
  if (stacks_) stacks_->module(module);
  if (images_.insert(module.image).second) programs_.emplace(base_name(module.path));
}

void Dispatcher::image_ended(uint64_t image) {
  if (stacks_) stacks_->image_ended(image);
  images_.erase(image);
}

void Dispatcher::run_timers(uint64_t time) {
  while (started_ && next_timer_ <= time && !has_exited()) {
    time_ = std::max(time_, next_timer_);
    const uint64_t due = std::exchange(next_timer_, UINT64_MAX);
    for (Provider* provider : providers_) next_timer_ = std::min(next_timer_, provider->advance(due));
  }
}

void Dispatcher::tick(uint64_t time) {
  run_timers(time);
  if (!has_exited()) time_ = std::max(time_, time);
  machine_.flush();
}

d::Thread& Dispatcher::find_thread(uint32_t pid, uint32_t tid) {
  if (!started_) start(pid);
  thread_ = &threads_[{pid, tid}];
  if (thread_->process) return *thread_;
  std::shared_ptr<d::Process>& process = machine_.world().processes[pid];
  if (!process) process = std::make_shared<d::Process>(d::Process{pid, own_thread_.tid, getuid(), getgid()});
  return *thread_ = {process, tid};
}

size_t Dispatcher::thread_count(uint32_t pid) const {
  return std::distance(threads_.lower_bound({pid, 0}), threads_.upper_bound({pid, UINT32_MAX}));
}

void Dispatcher::event(const stitch::Event& event) {
  if (event.time >= next_timer_) [[unlikely]]
    run_timers(event.time);
  if (stacks_) stacks_->event(event);
  if ((event.inferred && event.type != EventType::exec) || has_exited()) [[unlikely]]
    return;
  const bool is_frame = event.type <= EventType::end;
  // A thread's frames are closed after it has ended.
  if (event.type == EventType::end && event.end == stitch::End::open) [[unlikely]]
    return machine_.journal().frames_ended(event.lane, event.depth);
  time_ = event.time;
  d::Thread& thread = thread_of(event.pid, event.tid);
  if ((!enabled_ || !is_frame || event.function->layer == Layer::syscall) && !take_unusual(event, thread))
    return;
  deliver(event, thread);
}

inline void Dispatcher::deliver(const stitch::Event& event, d::Thread& thread) {
  thread.lane = event.lane;
  for (Provider* provider : listeners_) {
    d::Firing firing{event.time, &thread, event.lane, event.depth, event.type <= EventType::end};
    firing.event = &event;
    provider->event(event, firing);
  }
  if (machine_.options().flow_indent && event.type == EventType::end)
    machine_.journal().frames_ended(event.lane, event.depth);
}

bool Dispatcher::take_unusual(const stitch::Event& event, d::Thread& thread) {
  if (event.type == EventType::exec) {
    take_exec(event, thread);
    return false;
  }
  if (event.type == EventType::lost) machine_.journal().count_drops(event.count);
  if (event.type == EventType::end && event.function->layer == Layer::syscall && event.value) {
    thread.error_number = error_in(*event.value);
    const uint32_t number = event.function->number;
    if ((number == SYS_execve || number == SYS_execveat) && event.value == 0) {
      exec_return_ = event;
      exec_return_->captures = {};
      return false;
    }
  }
  if (enabled_ || event.type > EventType::end || event.function->layer != Layer::native) return enabled_;
  const std::string& name = event.function->name;
  in_start_main_ |= name == "__libc_start_main";
  if (machine_.options().eval_time == d::EvalTime::postinit)
    return enabled_ = in_start_main_ || name == "_start";
  // The last thing that glibc does before it calls main.
  enabled_ = in_start_main_ && name == "_setjmp" && event.type == EventType::end;
  return false;
}

void Dispatcher::take_exec(const stitch::Event& event, d::Thread& thread) {
  d::Process& process = *thread.process;
  process.name = base_name(event.text.substr(0, event.text.find('\0')));
  process.arguments = event.text;
  std::ranges::replace(process.arguments, '\0', ' ');
  if (event.inferred) {  // It was running already.
    launched_ = enabled_ = true;
    return;
  }
  std::optional<stitch::Event> returned = std::exchange(exec_return_, std::nullopt);
  // The thread that made the call takes the first thread's id.
  if (returned && returned->tid != event.tid && returned->pid == event.pid) {
    thread.lane = returned->lane;
    threads_.erase({event.pid, returned->tid});
  }
  machine_.continue_lane(thread.lane, event.lane);
  thread.lane = event.lane;
  if (!std::exchange(launched_, true)) {
    enabled_ |= machine_.options().eval_time == d::EvalTime::exec;
    return;
  }
  if (!enabled_) return;
  deliver(event, thread);
  if (!returned) return;
  returned->lane = event.lane;
  deliver(*returned, thread);
}

void Dispatcher::record(const stitch::Event& place, const recording::Record& record) {
  if (place.time >= next_timer_) run_timers(place.time);
  if (stacks_) stacks_->record(place, record);
  if (has_exited() || record.kind == Kind::script_name || record.kind == Kind::stack) return;
  if (record.kind == Kind::thread_start) {
    if (const auto parent = firing_at_fork(record.word(2))) {
      auto child = std::make_shared<d::Process>(*parent->thread->process);
      child->parent = std::exchange(child->pid, place.pid);
      machine_.world().processes[place.pid] = child;
    }
  }
  d::Thread& thread = thread_of(place.pid, place.tid);
  if (record.kind != Kind::exec) thread.lane = place.lane;
  if (record.kind == Kind::mark) take_mark(record, place.time, thread);
  if (record.kind == Kind::image) enabled_ |= machine_.options().eval_time == d::EvalTime::preinit;
  if (record.kind == Kind::fork) {
    if (forks_.size() == kMaxUnclaimedForks) forks_.erase(forks_.begin());
    forks_[record.word(0)] = {place.pid, place.tid};
  }
  for (Provider* provider : listeners_) {
    d::Firing firing{place.time, &thread, place.lane, place.depth};
    if ((enabled_ && launched_) || (record.kind == Kind::mark && record.id == wire::id(Mark::memory)))
      provider->record(record, firing);
  }
  if (record.kind == Kind::thread_start) forks_.erase(record.word(2));
  if (record.kind == Kind::thread_end) end_thread(place.pid, place.tid);
}

std::optional<d::Firing> Dispatcher::firing_at_fork(uint64_t token) {
  const auto fork = forks_.find(token);
  const auto parent = fork == forks_.end() ? threads_.end() : threads_.find(fork->second);
  if (parent == threads_.end()) return std::nullopt;
  return d::Firing{time_, &parent->second, parent->second.lane, UINT16_MAX};
}

void Dispatcher::take_mark(const recording::Record& record, uint64_t time, d::Thread& thread) {
  if (record.id == wire::id(Mark::identity)) {
    thread.process->uid = record.word(0);
    thread.process->gid = record.word(1);
    thread.process->parent = record.word(2);
  } else if (record.id == wire::id(Mark::processor)) {
    thread.cpu = static_cast<int>(record.word(0));
    thread.cpu_time = record.word(1);
    thread.running_since = record.word(2) != 0 ? std::optional(time) : std::nullopt;
  }
}

void Dispatcher::end_thread(uint32_t pid, uint32_t tid) {
  machine_.end_lane(thread_of(pid, tid).lane);
  thread_ = nullptr;
  threads_.erase({pid, tid});
  if (thread_count(pid) != 0) return;
  machine_.world().processes.erase(pid);
  if (stacks_) stacks_->end_process(pid);
}

}  // namespace stratrace::providers
