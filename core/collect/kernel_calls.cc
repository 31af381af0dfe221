// The collector's handling of kernel functions: their names, the stacks that threads sleep in, and
// function_graph.
#include "collect/kernel_calls.h"

#include "collect/collector.h"
#include "wire/glob.h"

namespace stratrace::collect {
namespace {

using wire::Kind;

constexpr std::string_view kSyscalls[] = {"__x64_sys_*", "__ia32_*sys_*", "__do_sys_*"};
constexpr std::string_view kScheduler[] = {"schedule",          "__schedule",     "schedule_preempt_disabled",
                                           "preempt_schedule*", "__cond_resched", "do_task_dead"};
constexpr std::string_view kForeign[] = {"irq_e*",
                                         "__irq_exit*",
                                         "*sysvec_*",
                                         "*common_interrupt",
                                         "*do_softirq",
                                         "handle_softirqs",
                                         "*irqentry_*",
                                         "bpf_*",
                                         "__bpf_*",
                                         "__traceiter_*",
                                         "return_to_handler",
                                         "do_syscall_64",
                                         "x64_sys_call",
                                         "entry_SYSCALL*",
                                         "asm_*"};

}  // namespace

KernelFunction::Role KernelFunction::role_of(std::string_view name) {
  if (wire::any_glob_matches(kSyscalls, name)) return Role::syscall;
  if (wire::any_glob_matches(kScheduler, name)) return Role::scheduler;
  return wire::any_glob_matches(kForeign, name) ? Role::foreign : Role::plain;
}

KernelFunction Collector::kernel_function_at(uint64_t address) {
  const auto [entry, added] = kernel_functions_.try_emplace(address);
  if (added) {
    const std::string name = sources_.kernel->name_of(address);
    entry->second = {static_cast<uint32_t>(kernel_functions_.size()), KernelFunction::role_of(name)};
    out_.put(Kind::kernel_name, entry->second.id, watermark_, {}, name);
  }
  return entry->second;
}

// Every such stack starts in the scheduler and ends at the kernel's entry, so those are left out.
void Collector::put_asleep(Thread& thread, int64_t time, std::string_view stack) {
  std::vector<uint64_t> functions;
  for (; stack.size() >= sizeof(uint64_t); stack.remove_prefix(sizeof(uint64_t))) {
    uint64_t return_address = 0;
    std::memcpy(&return_address, stack.data(), sizeof return_address);
    const KernelFunction function = kernel_function_at(return_address - 1);
    if (function.role == KernelFunction::Role::scheduler) {
      functions.clear();
    } else if (function.role != KernelFunction::Role::foreign && functions.size() < wire::kMaxWords) {
      functions.push_back(function.id);
    }
  }
  put(thread, Kind::mark, wire::id(wire::Mark::asleep), time, functions);
}

// A thread's events come from several processors' buffers if it has moved, so they are sorted by time.
void Collector::read_function_graph() {
  std::vector<kernel::GraphEvent> events;
  graph_dropped_ += sources_.graph->read(events);
  std::stable_sort(events.begin(), events.end(),
                   [](const auto& a, const auto& b) { return a.time < b.time; });
  for (const kernel::GraphEvent& event : events) {
    // One from a processor that was read earlier may come a round late.
    std::deque<kernel::GraphEvent>& queue = graph_queues_[event.thread];
    queue.insert(std::partition_point(queue.begin(), queue.end(),
                                      [&](const auto& other) { return other.time <= event.time; }),
                 event);
  }
}

void Collector::put_kernel_calls(Thread& thread, int64_t until) {
  const auto found = graph_queues_.find(thread.global_id);
  if (found == graph_queues_.end()) return;
  std::deque<kernel::GraphEvent>& queue = found->second;
  if (graph_dropped_ != 0)
    put_loss(thread, wire::Loss::ftrace_buffer_full, std::exchange(graph_dropped_, 0), 0);
  for (; !queue.empty(); queue.pop_front()) {
    const kernel::GraphEvent& event = queue.front();
    const int64_t time = sources_.clock.from_kernel(event.time);
    if (time > until) return;
    if (!thread.in_syscall) continue;
    const KernelFunction function = kernel_function_at(event.function);
    thread.kernel_calls.take(
        event, function.role, sources_.graph->depth(),
        [&] { put(thread, Kind::kernel_entry, function.id, time); },
        [&](wire::End end) { put(thread, Kind::kernel_end, wire::id(end), time); });
  }
  graph_queues_.erase(found);
}

// What is left up to `now` belongs to system calls still under way, or to threads that have gone.
void Collector::finish_kernel_calls(int64_t now) {
  for (auto& [number, thread] : threads_) put_kernel_calls(thread, now);
  std::erase_if(graph_queues_, [&](const auto& entry) {
    return sources_.clock.from_kernel(entry.second.back().time) <= now;
  });
}

}  // namespace stratrace::collect
