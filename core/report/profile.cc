#include "report/profile.h"

#include <fmt/format.h>

#include "support/text.h"
#include "views/values.h"

namespace stratrace::report {

using stitch::Event;
using stitch::EventType;
using wire::Layer;

void Profile::forked(uint32_t parent_pid, uint32_t child_pid) {
  locks_.fork(parent_pid, child_pid);
  if (wanted_.files) files_.fork(parent_pid, child_pid);
}

inline void Profile::enter(Lane& lane, const Event& entry) {
  const stitch::Function& function = *entry.function;
  if (function.index >= times_.size()) [[unlikely]]
    times_.resize(function.index + 1);
  Times& times = times_[function.index];
  times.function = &function;
  times.calls += entry.inferred ? 0 : 1;
  if (function.layer == Layer::syscall) enter_system_call(lane, entry);

  const uint64_t bit = uint64_t{1} << function.index % 64;
  const uint64_t beneath = lane.frames.empty() ? 0 : lane.frames.back().functions;
  const bool outermost = times.open++ == 0 || (beneath & bit) == 0 ||
                         std::none_of(lane.frames.rbegin(), lane.frames.rend(),
                                      [&](const Frame& frame) { return frame.function == &function; });
  lane.frames.emplace_back() = {&function,      entry.clock,
                                beneath | bit,  entry.arguments.size() > 1 ? entry.arguments[1] : 0,
                                entry.inferred, outermost};
}

inline void Profile::leave(Lane& lane, const Event& end) {
  const Frame& frame = lane.frames.back();
  const bool inferred = frame.inferred;
  const uint64_t duration = end.clock - frame.start;
  Times& times = times_[frame.function->index];
  --times.open;
  if (frame.outermost) times.total += duration;
  if (!inferred && end.has_duration()) times.durations.add(duration);
  lane.frames.pop_back();
  if (end.function->layer == Layer::syscall) leave_system_call(lane, end, duration, inferred);
}

void Profile::event(const Event& event) {
  if (!lanes_.is_current(event)) [[unlikely]] {
    processes_.insert(event.pid);
    threads_.insert(event.tid);
  }
  summary_.duration = event.time;
  const auto [lane, elapsed] = lanes_.advance(event);
  Times& top = lane.frames.empty() ? top_level_ : times_[lane.frames.back().function->index];
  top.self += elapsed;
  if (event.type == EventType::entry) return enter(lane, event);
  if (event.type == EventType::end) return leave(lane, event);
  take_point(lane, event, top, elapsed);
}

void Profile::enter_system_call(Lane& lane, const Event& entry) {
  SystemCall& call = lane.calls.emplace_back();
  std::copy_n(entry.arguments.begin(), std::min(entry.arguments.size(), call.arguments.size()),
              call.arguments.begin());
  if (wanted_.files) call.captures = entry.captures;
  if (!entry.inferred) locks_.enter(lane.frames, call, entry);
}

void Profile::leave_system_call(Lane& lane, const Event& end, uint64_t duration, bool inferred) {
  // A child's return from fork is its parent's call.
  if (!inferred) {
    causes_.system_call(lane.frames, end, duration);
    locks_.leave(lane.frames, lane.calls.back(), end, duration);
    if (wanted_.files) files_.system_call(lane.frames, lane.calls.back(), end, duration);
  }
  lane.calls.pop_back();
}

void Profile::take_point(Lane& lane, const Event& event, Times& top, uint64_t elapsed) {
  if (views::is_wait(event)) {
    top.self_off_cpu += std::min(event.duration, elapsed);
    causes_.wait(lane.frames, event);
  } else if (event.type == EventType::lost) {
    summary_.lost += event.count;
  } else if (event.type == EventType::exec) {
    locks_.exec(event.pid);
    if (summary_.command.empty())
      summary_.command = fmt::format("{}", fmt::join(split(event.text, '\0'), " "));
  }
}

Table Profile::layers() const {
  std::array<Times, wire::id(Layer::kernel) + 1> layers;
  for (const Times& times : times_) {
    if (times.function == nullptr) continue;
    Times& layer = layers[wire::id(times.function->layer)];
    layer.function = times.function;
    layer.calls += times.calls;
    layer.self += times.self;
    layer.self_off_cpu += times.self_off_cpu;
  }
  Table table{"layers",
              summary_.has_waits
                  ? "Time by layer, in all threads"
                  : "Time by layer, in all threads (on and off the CPU needs the kernel layer)",
              Table::kAllRows,
              {{"calls", Unit::count},
               {"time", Unit::time},
               {"share", Unit::share},
               {"on_cpu", Unit::time},
               {"off_cpu", Unit::time},
               {"layer", Unit::name}},
              {},
              "time"};
  const auto add = [&](const Times& layer, std::string_view name) {
    const auto known = [&](uint64_t time) { return summary_.has_waits ? Cell(time) : Cell(); };
    table.rows.push_back({layer.calls, layer.self, layer.self, known(layer.self - layer.self_off_cpu),
                          known(layer.self_off_cpu), name});
  };
  for (const Times& layer : layers) {
    if (layer.function != nullptr) add(layer, views::name_of(layer.function->layer));
  }
  if (wanted_.top_level) add(top_level_, name_text(nullptr));
  return table;
}

Table Profile::functions() const {
  Table table{"functions",
              "Functions",
              8,
              {{"calls", Unit::count},
               {"total", Unit::time},
               {"self", Unit::time},
               {"p50", Unit::time},
               {"p99", Unit::time},
               {"layer", Unit::name},
               {"function", Unit::name},
               {"place", Unit::text}}};
  for (const Times& times : times_) {
    const stitch::Function* function = times.function;
    if (function == nullptr) continue;
    table.rows.push_back({times.calls, times.total, times.self, times.durations.percentile(50),
                          times.durations.percentile(99), layer_text(function), function->name,
                          function->line != 0
                              ? Cell(fmt::format("{}:{}", base_name(function->file), function->line))
                              : Cell()});
  }
  table.rank_by("self");
  return table;
}

Report Profile::report() const {
  Report report{{summary_}, {}};
  Summary& summary = report.recordings.front();
  summary.processes = processes_.size();
  summary.threads = threads_.size();
  for (const Times& times : times_) summary.calls += times.calls;
  if (wanted_.overview) {
    report.tables.push_back(layers());
    report.tables.push_back(functions());
    causes_.add_tables(report);
    locks_.add_table(report);
  }
  if (wanted_.files) files_.add_table(report);
  return report;
}

}  // namespace stratrace::report
