#include "kernel/function_graph.h"

#include <fmt/format.h>
#include <sys/sysinfo.h>

#include <algorithm>

#include "kernel/libtracefs.h"
#include "support/error.h"

namespace stratrace::kernel {
namespace {

// What every ftrace event starts with.
struct Common {
  uint16_t type;
  uint8_t flags;
  uint8_t preempt_count;
  uint32_t thread;
};

constexpr uint8_t kInInterrupt = 0x08 | 0x10 | 0x40;  // Hard, soft or non-maskable.

template <typename T>
T field(const void* event, int offset) {
  T value;
  std::memcpy(&value, static_cast<const char*>(event) + offset, sizeof value);
  return value;
}

}  // namespace

void FunctionGraph::Closer::operator()(tracefs_cpu* reader) const { tracefs_cpu_close(reader); }
void FunctionGraph::Closer::operator()(kbuffer* page) const { kbuffer_free(page); }

FunctionGraph::FunctionGraph(const std::vector<uint32_t>& threads, uint32_t depth)
    : first_thread_(threads.empty() ? 0 : threads.front()),
      depth_(depth),
      entry_(layout_of("funcgraph_entry")),
      exit_(layout_of("funcgraph_exit")),
      page_(kbuffer_alloc(KBUFFER_LSIZE_8, KBUFFER_ENDIAN_LITTLE)) {
  if (threads.empty())
    throw Error("the process has exited");  // ftrace would take an empty list for every process.
  const int processors = get_nprocs_conf();
  claim_.set("buffer_size_kb", std::to_string(std::clamp(65536 / processors, 2048, 16384)));
  claim_.set("trace_clock", "mono");
  claim_.set("options/function-fork", "1");
  claim_.set("set_ftrace_pid", fmt::format("{}", fmt::join(threads, " ")));
  // An instance has no limit of its own. The system call's dispatcher takes up to two levels.
  if (claim_.instance() == nullptr) claim_.set("max_graph_depth", std::to_string(depth + 2));
  claim_.set("tracing_on", "1");
  claim_.set("current_tracer", "function_graph");
  for (int processor = 0; processor < processors; ++processor) {
    if (tracefs_cpu* reader = tracefs_cpu_open(claim_.instance(), processor, true))
      processors_.emplace_back(reader);
  }
}

FunctionGraph::Layout FunctionGraph::layout_of(const std::string& event) const {
  const std::string format = claim_.read(fmt::format("events/ftrace/{}/format", event)) + "\n";
  const std::unique_ptr<tep_handle, decltype(&tep_free)> parser(tep_alloc(), tep_free);
  tep_parse_event(parser.get(), format.data(), format.size(), "ftrace");
  tep_event* parsed = tep_find_event_by_name(parser.get(), "ftrace", event.c_str());
  const tep_format_field* function = parsed != nullptr ? tep_find_field(parsed, "func") : nullptr;
  const tep_format_field* depth = parsed != nullptr ? tep_find_field(parsed, "depth") : nullptr;
  if (function == nullptr || depth == nullptr)
    throw Error(fmt::format("cannot make out ftrace's {} events", event));
  return {static_cast<uint16_t>(parsed->id), function->offset, depth->offset};
}

uint64_t FunctionGraph::read(std::vector<GraphEvent>& events) {
  uint64_t dropped = 0;
  for (const auto& processor : processors_) {
    std::vector<char> bytes(tracefs_cpu_read_size(processor.get()));
    while (tracefs_cpu_read(processor.get(), bytes.data(), true) > 0) {
      kbuffer_load_subbuffer(page_.get(), bytes.data());
      dropped += std::abs(kbuffer_missed_events(page_.get()));  // -1 if it could not count them.
      unsigned long long time = 0;
      for (void* event = kbuffer_read_event(page_.get(), &time); event != nullptr;
           event = kbuffer_next_event(page_.get(), &time)) {
        const auto common = field<Common>(event, 0);
        if ((common.flags & kInInterrupt) != 0 || (common.type != entry_.type && common.type != exit_.type))
          continue;
        const Layout& layout = common.type == entry_.type ? entry_ : exit_;
        events.push_back({time, field<uint64_t>(event, layout.function), common.thread,
                          field<int32_t>(event, layout.depth), common.type == entry_.type});
      }
    }
  }
  return dropped;
}

}  // namespace stratrace::kernel
