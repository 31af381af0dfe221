#include "providers/stacks.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <ranges>

#include "recording/block.h"
#include "support/text.h"
#include "views/values.h"
#include "wire/capture.h"

namespace stratrace::providers {
namespace {

using stitch::EventType;
using stitch::Layer;
using wire::Kind;
using wire::Mark;
using wire::StackChange;

constexpr std::string_view kNoCopy = "(traced frames only: the stack was not copied here)";

// The kernel writes "function [module]".
d::StackSource::Symbol symbol_of(const stitch::Function& function) {
  const std::string name = printable(function.name);
  const size_t module = name.find(" [");
  if (module == std::string::npos) return {"vmlinux", name};
  return {name.substr(module + 2, name.size() - module - 3), name.substr(0, module)};
}

void begin_program(const stitch::Event& exec, stitch::Origin& program, unwind::Stubs& stubs,
                   unwind::Unwinder& unwinder) {
  stubs.clear();
  // Where the agent reports the exec, it has named its image already.
  if (exec.arguments.empty()) return;
  program = {.program = exec.lane};
  std::error_code gone;
  unwinder.add_program(exec.lane, std::filesystem::read_symlink(fmt::format("/proc/{}/exe", exec.pid), gone),
                       exec.arguments[0]);
}

}  // namespace

Stacks::Lane& Stacks::lane_at(const stitch::Event& event) {
  if (lane_ != nullptr && std::exchange(lane_->top_has_ended, false)) lane_->frames.pop_back();
  if (event.lane == lane_id_) return *lane_;
  if (lane_ != nullptr && lane_->frames.empty() && !lane_->for_next_entry && !lane_->for_next_mark &&
      !lane_->at_point)
    lanes_.erase(lane_id_);
  lane_id_ = event.lane;
  return *(lane_ = &lanes_[lane_id_]);
}

void Stacks::event(const stitch::Event& event) {
  Lane& lane = lane_at(event);
  if (event.type <= EventType::point) {
    lane.at_point.reset();
    lane.in_kernel.clear();
    lane.is_at_point = event.type == EventType::point;
    lane.interrupted = false;
  }
  switch (event.type) {
    case EventType::entry:
      lane.frames.push_back(
          {unwind::ScriptFrame(event), event.inferred ? nullptr : std::move(lane.for_next_entry)});
      break;
    case EventType::end:
      lane.top_has_ended = true;
      // A function that blocked may have no copy but that of its system call.
      if (event.function->layer == Layer::syscall && event.depth != 0) {
        Frame& caller = lane.frames[event.depth - 1];
        if (!caller.copy && caller.entry.function->layer == Layer::native)
          caller.copy = lane.frames.back().copy;
      }
      break;
    case EventType::point: lane.at_point = std::move(lane.for_next_entry); break;
    case EventType::lost: lane.for_next_entry = lane.for_next_mark = nullptr; break;
    case EventType::exec:
      if (!event.inferred)
        begin_program(event, processes_[event.pid].program, processes_[event.pid].stubs, unwinder_);
      break;
    default: break;
  }
}

void Stacks::record(const stitch::Event& place, const recording::Record& record) {
  Lane& lane = lane_at(place);
  if (record.kind == Kind::image) processes_[place.pid].program.image = record.word(0);
  if (record.kind == Kind::stack) take_copy(lane, processes_[place.pid], record);
  if (record.kind == Kind::mark) take_mark(lane, record);
  if (record.kind == Kind::thread_end || record.kind == Kind::exec)
    lane.for_next_entry = lane.at_point = nullptr;
}

void Stacks::take_copy(Lane& lane, Process& process, const recording::Record& record) {
  const auto change = static_cast<StackChange>(record.id);
  if (change == StackChange::registers || change == StackChange::interrupted) {
    Copy& copy = change == StackChange::registers ? lane.for_next_entry : lane.for_next_mark;
    copy = std::make_shared<stitch::Origin>(process.program);
    copy->registers.assign(record.words.begin(), record.words.end());
  } else if (change == StackChange::copied) {
    const Copy& copy = lane.for_next_mark ? lane.for_next_mark : lane.for_next_entry;
    if (copy && copy->stack.size() < STACK_COPY_PAGES) copy->stack[record.word(0)] = record.bytes;
  } else if (change == StackChange::stub && process.stubs.size() <= UINT16_MAX) {
    // After a tail call, one stub returns to another.
    const auto next = process.stubs.find(record.word(1));
    const uint64_t real_return = next != process.stubs.end() ? next->second : record.word(1);
    process.stubs[record.word(0)] = real_return;
  }
}

void Stacks::take_mark(Lane& lane, const recording::Record& record) {
  const auto mark = static_cast<Mark>(record.id);
  if (mark != Mark::sample && (mark < Mark::asleep || mark > Mark::exit || mark == Mark::awake)) return;
  lane.at_point = std::move(lane.for_next_mark);
  lane.is_at_point = lane.interrupted = true;
  lane.in_kernel.clear();
  const auto add = [&](uint64_t id) {
    if (const auto found = kernel_functions_.find(id); found != kernel_functions_.end())
      lane.in_kernel.push_back(found->second);
  };
  if (mark == Mark::asleep) std::ranges::for_each(record.words, add);
  if (mark != Mark::sample) return;
  for (uint32_t at = 0, id = 0; at + sizeof id <= record.bytes.size(); at += sizeof id) {
    std::memcpy(&id, &record.bytes[at], sizeof id);
    add(id);
  }
  if (!lane.in_kernel.empty()) sampled_[record.word(1)] = lane.in_kernel.front();
}

// In a system call the thread's own stack stands still, so the call's copy serves for all that happens there.
std::optional<unwind::NativeStack> Stacks::native_stack(const Lane& lane, uint32_t pid) {
  const unwind::Stubs& stubs = processes_[pid].stubs;
  if (lane.at_point) return unwinder_.unwind(*lane.at_point, stubs, lane.interrupted);
  for (const auto& [entry, copy] : lane.frames | std::views::reverse) {
    if (entry.function->layer == Layer::kernel) continue;
    if (copy && (entry.function->layer == Layer::syscall || !lane.is_at_point))
      return unwinder_.unwind(*copy, stubs);
    break;
  }
  return std::nullopt;
}

std::string_view Stacks::text_of(const stitch::Function& function) {
  std::string& text = texts_[&function];
  if (!text.empty()) return text;
  if (function.layer != Layer::kernel) return text = views::frame_text(function);
  const auto [module, name] = symbol_of(function);
  return text = module + '`' + name;
}

Stacks::Frames Stacks::user_frames(const d::Firing& firing) {
  frames_.clear();
  const auto found = lanes_.find(firing.lane);
  if (found == lanes_.end()) return frames_;  // The probe fires in the tracer.
  const Lane& lane = found->second;
  const std::optional<unwind::NativeStack> native = native_stack(lane, firing.thread->process->pid);
  if (!native) {
    for (const Frame& frame : lane.frames | std::views::reverse) {
      if (frame.entry.function->layer < Layer::syscall) frames_.push_back(text_of(*frame.entry.function));
    }
    frames_.push_back(kNoCopy);
    return frames_;
  }
  scripts_.clear();
  for (const Frame& frame : lane.frames) {
    if (frame.entry.function->is_script()) scripts_.push_back(frame.entry);
  }
  // A script function that is being entered or left is inside all of the native frames.
  if (firing.is_frame && firing.event->function->is_script() && !scripts_.empty()) {
    frames_.push_back(text_of(*scripts_.back().function));
    scripts_.pop_back();
  }
  unwind::interleave(
      *native, scripts_, [&](std::string_view text) { frames_.push_back(text); },
      [&](const stitch::Function& function) { frames_.push_back(text_of(function)); });
  return frames_;
}

Stacks::Frames Stacks::kernel_frames(const d::Firing& firing) {
  frames_.clear();
  const auto found = lanes_.find(firing.lane);
  if (found == lanes_.end()) return frames_;
  for (const stitch::Function* function : found->second.in_kernel) frames_.push_back(text_of(*function));
  if (!frames_.empty()) return frames_;
  for (const Frame& frame : found->second.frames | std::views::reverse) {
    if (frame.entry.function->layer < Layer::syscall) break;
    frames_.push_back(text_of(*frame.entry.function));
  }
  return frames_;
}

uint64_t Stacks::caller(const d::Firing& firing) {
  const auto found = lanes_.find(firing.lane);
  const auto native =
      found != lanes_.end() ? native_stack(found->second, firing.thread->process->pid) : std::nullopt;
  if (!native) return 0;
  bool innermost = true;
  for (const unwind::NativeFrame& frame : native->frames) {
    if (!frame.place->own && !std::exchange(innermost, false)) return frame.address;
  }
  return 0;
}

Stacks::Symbol Stacks::user_symbol(const d::Firing& firing, uint64_t address) {
  const unwind::Place& place = unwinder_.place_of(processes_[firing.thread->process->pid].program, address);
  return {place.module, place.function};
}

Stacks::Symbol Stacks::kernel_symbol(uint64_t address) {
  const auto found = sampled_.find(address);
  return found != sampled_.end() ? symbol_of(*found->second) : Symbol{};
}

}  // namespace stratrace::providers
