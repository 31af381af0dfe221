// The collector's handling of the kernel programs' events.
#include <sys/syscall.h>

#include "collect/collector.h"
#include "syscalls/captures.h"
#include "wire/control.h"

namespace stratrace::collect {
namespace {

using wire::Kind;

// Fork tokens from agents are small numbers.
constexpr uint64_t kKernelToken = uint64_t{1} << 63;

const uint64_t* words_of(const kernel_event& event) { return reinterpret_cast<const uint64_t*>(&event + 1); }

std::string_view captures_of(const kernel_event& event) {
  const char* start = reinterpret_cast<const char*>(words_of(event) + KERNEL_MAX_WORDS);
  size_t size = 0;
  for (int i = 0; i < event.capture_count; ++i) {
    capture_header header{};
    std::memcpy(&header, start + size, sizeof header);
    size += sizeof header + header.size;
  }
  return {start, size};
}

std::string_view captured(std::string_view captures, size_t argument) {
  const std::optional<syscalls::Capture> capture = syscalls::find_capture(captures, argument);
  return capture ? capture->bytes : "";
}

// A KERNEL_USDT event, in the form of wire/usdt.h.
struct UsdtHit {
  UsdtHit(std::span<const uint64_t> head, std::string_view bytes)
      : count(head[0]), captures(bytes.substr(sizeof words)) {
    bytes.copy(reinterpret_cast<char*>(words), sizeof words);
    if (head[1] != 0) words[count++] = head[1];
  }

  uint64_t words[USDT_MAX_ARGUMENTS + 1];
  size_t count;
  std::string_view captures;
};

}  // namespace

void Collector::take_kernel_event(const kernel_event& event) {
  const auto found = tasks_.find(event.task);
  if (found == tasks_.end()) {  // Its fork was lost.
    losses_[wire::Loss::kernel_buffer_full] += 1 + event.lost;
    return;
  }
  Thread& thread = *found->second;
  const int64_t time = sources_.clock.from_kernel(event.time);
  const std::span words(words_of(event), event.word_count);
  const std::string_view captures = captures_of(event);

  if (sources_.graph != nullptr) put_kernel_calls(thread, time);
  if (thread.ring && event.position == UNKNOWN_POSITION) {  // The slot's page was not resident.
    read_ring(thread, thread.ring->head(), time);
  } else if (thread.ring && event.position != SAME_POSITION && thread.ring->is_ahead(event.position)) {
    read_ring(thread, event.position);
  }
  if (event.lost != 0) put_loss(thread, wire::Loss::kernel_buffer_full, event.lost, time);

  const auto mark = [&](wire::Mark what, std::span<const uint64_t> details) {
    if (thread.agent_load != Thread::AgentLoad::under_way)
      put(thread, Kind::mark, wire::id(what), time, details);
  };
  switch (event.type) {
    case KERNEL_SYSCALL_ENTRY:
    case KERNEL_SYSCALL_RETURN:
      if (thread.agent_load != Thread::AgentLoad::past && is_agent_load(thread, event, captures)) break;
      thread.in_syscall = event.type == KERNEL_SYSCALL_ENTRY;
      thread.kernel_calls.reset();
      put(thread, event.type == KERNEL_SYSCALL_ENTRY ? Kind::syscall_entry : Kind::syscall_return,
          event.number, time, words, captures);
      break;
    case KERNEL_ANNOUNCE:
      thread.agent_load = Thread::AgentLoad::past;
      if (words[0] < wire::kSlotCount && slots_[words[0]].owner == nullptr) attach_ring(thread, words[0]);
      break;
    case KERNEL_FOUND_THREAD:
    case KERNEL_FORK: {
      const uint64_t token = words[1] == thread.pid ? 0 : kKernelToken | words[0];
      if (token != 0) put(thread, Kind::fork, 0, time, {&token, 1});
      if (sources_.kernel->wanted().waits && event.type == KERNEL_FORK)
        mark(wire::Mark::child, words.subspan(1, 2));
      // Strictly later, so that the reader meets the fork first.
      Thread& child = start_thread(words[1], words[2], token, std::max({time, thread.time, watermark_}) + 1);
      child.task = words[0];
      child.global_id = words[3];
      tasks_[child.task] = &child;
      break;
    }
    case KERNEL_EXEC:
      detach_ring(thread);
      thread.tid = thread.pid;
      thread.agent_load = Thread::AgentLoad::ahead;
      thread.global_id = words[1];
      thread.in_syscall = false;
      put(thread, Kind::exec, 0, time, words.first(1), captured(captures, 0));
      break;
    case KERNEL_USDT:
      if (define_native(event.number, advance(thread, time))) {
        const UsdtHit hit(words, captured(captures, 0));
        put(thread, Kind::native_point, event.number, time, {hit.words, hit.count}, hit.captures);
      }
      break;
    case KERNEL_UPROBE: take_uprobe(thread, event.number, time, words); break;
    case KERNEL_ASLEEP:
      if (thread.agent_load != Thread::AgentLoad::under_way) put_asleep(thread, time, captured(captures, 0));
      break;
    case KERNEL_PREEMPTED: mark(wire::Mark::preempted, {}); break;
    case KERNEL_WAITING_FOR_TRACER: mark(wire::Mark::waiting_for_tracer, {}); break;
    case KERNEL_AWAKE: mark(wire::Mark::awake, {}); break;
    case KERNEL_PROCESSOR: put(thread, Kind::mark, wire::id(wire::Mark::processor), time, words); break;
    case KERNEL_MAJOR_FAULT: mark(wire::Mark::major_fault, words); break;
    case KERNEL_SIGNAL: mark(wire::Mark::signal, words); break;
    case KERNEL_REGISTERS:
      put(thread, Kind::stack, wire::id(wire::StackChange::registers), time, words);
      break;
    case KERNEL_INTERRUPTED:
      if (thread.agent_load != Thread::AgentLoad::under_way)
        put(thread, Kind::stack, wire::id(wire::StackChange::interrupted), time, words);
      break;
    case KERNEL_SAMPLE: {
      if (thread.agent_load == Thread::AgentLoad::under_way) break;
      std::vector<uint32_t> functions;
      uint64_t address = 0;
      for (std::string_view stack = captured(captures, 0); stack.size() >= sizeof address;
           stack.remove_prefix(sizeof address)) {
        std::memcpy(&address, stack.data(), sizeof address);
        functions.push_back(kernel_function_at(address - (functions.empty() ? 0 : 1)).id);
      }
      put(thread, Kind::mark, wire::id(wire::Mark::sample), time, words,
          bytes_in(std::span<const uint32_t>(functions)));
      break;
    }
    case KERNEL_STACK_PAGE:
      put(thread, Kind::stack, wire::id(wire::StackChange::copied), time, words, captured(captures, 0));
      break;
    default:
      detach_ring(thread);
      if (sources_.kernel->wanted().waits) mark(wire::Mark::exit, words);
      end_thread(thread, time);
  }
}

// The cookie is the header of the record to write. A uprobe reports a call only for a function that returns
// at once.
void Collector::take_uprobe(Thread& thread, uint32_t header, int64_t time,
                            std::span<const uint64_t> registers) {
  if (!define_native(wire::id_of(header), advance(thread, time))) return;
  uint64_t words[KERNEL_MAX_WORDS];
  std::copy(registers.begin(), registers.end(), words);
  words[0] |= wire::kTailCall;  // It may be one.
  put(thread, wire::kind_of(header), wire::id_of(header), time, {words, wire::count_of(header)});
  if (wire::kind_of(header) == Kind::native_entry)
    put(thread, Kind::native_cut, wire::id(wire::End::returned), time);
}

// True from the loader's openat of the agent to the end of the close that follows.
bool Collector::is_agent_load(Thread& thread, const kernel_event& event, std::string_view captures) {
  using enum Thread::AgentLoad;
  const bool entry = event.type == KERNEL_SYSCALL_ENTRY;
  if (thread.agent_load == ahead) {
    if (!entry || event.number != SYS_openat || !captured(captures, 1).starts_with(wire::kLibraryFolder))
      return false;
    thread.agent_load = under_way;
  } else if (!entry && (event.number == SYS_close || static_cast<int64_t>(words_of(event)[0]) < 0)) {
    thread.agent_load = past;
  }
  return true;
}

}  // namespace stratrace::collect
