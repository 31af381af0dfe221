#include "d/journal.h"

#include <fmt/format.h>

#include <algorithm>

#include "support/text.h"

namespace stratrace::d {
namespace {

constexpr size_t kFull = 64 << 10;
constexpr uint64_t kMaxSpeculatedBytes = 128 << 20;

// As "entry" does, and "function-entry".
bool is_named(const Probe& probe, std::string_view word) {
  return probe.name.substr(probe.name.rfind('-') + 1) == word;
}

std::string cpu_of(const Firing& firing) {
  return firing.thread->cpu < 0 ? "-" : std::to_string(firing.thread->cpu);
}

void drop_from(std::vector<uint32_t>& indents, uint32_t level) {
  while (!indents.empty() && indents.back() >= level) indents.pop_back();
}

}  // namespace

std::string counted(uint64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

Journal::Record& Journal::record() {
  if (std::exchange(open_, true)) return records_[count_ - 1];
  if (count_ == records_.size()) records_.emplace_back();
  Record& record = records_[count_++];
  record = {.text = std::move(record.text)};
  record.text.clear();
  return record;
}

uint64_t Journal::new_speculation() {
  const size_t index =
      std::find(speculations_.begin(), speculations_.end(), std::nullopt) - speculations_.begin();
  if (index >= options_.speculation_count) {
    ++failed_speculations_;
    return 0;
  }
  speculations_.resize(std::max(speculations_.size(), index + 1));
  speculations_[index].emplace();
  return index + 1;
}

std::string* Journal::speculation(uint64_t id) {
  if (id - 1 >= speculations_.size()) return nullptr;
  std::optional<std::string>& text = speculations_[id - 1];
  return text ? &*text : nullptr;
}

void Journal::put_heading() {
  if (options_.quiet || std::exchange(has_heading_, true)) return;
  out_ += options_.flow_indent ? fmt::format("CPU {:<41}\n", "FUNCTION")
                               : fmt::format("CPU {:>6} {:>32}\n", "ID", "FUNCTION:NAME");
}

// Frames have odd levels. A probe that is only named like an entry or a return lies between two of those.
void Journal::put_flow_label(std::string& out, const Firing& firing, const Probe& probe, bool first,
                             bool last) {
  std::vector<uint32_t>& indents = indents_[firing.lane];
  const uint32_t level = 2 * firing.depth + (firing.is_frame ? 1 : 0);
  const bool enters = first && is_named(probe, "entry");
  const bool returns = last && is_named(probe, "return");
  drop_from(indents, level + (firing.is_frame && (enters || returns) ? 0 : 1));
  if (returns && !indents.empty() && indents.back() == level) indents.pop_back();
  const bool is_syscall = probe.provider == "syscall";
  std::string label(2 * indents.size(), ' ');
  label += enters ? (is_syscall ? " => " : " -> ") : returns ? (is_syscall ? " <= " : " <- ") : "| ";
  label += printable(enters || returns ? probe.function : probe.function + ":" + probe.name);
  fmt::format_to(std::back_inserter(out), "{:>3} {:<41} ", cpu_of(firing), label);
  if (enters) indents.push_back(level);
}

void Journal::frames_ended(uint64_t lane, uint32_t depth) {
  const auto found = indents_.find(lane);
  if (found == indents_.end()) return;
  drop_from(found->second, 2 * depth + 1);
  if (found->second.empty()) indents_.erase(found);
}

void Journal::end_firing(const Firing& firing) {
  const std::span records(records_.data(), std::exchange(count_, 0));
  for (const Record& record : records) {
    for (const auto& [id, commit] : record.resolutions) {
      const std::string* text = speculation(id);
      if (text == nullptr) continue;
      if (commit && !text->empty()) put_heading();
      if (commit) out_ += *text;
      speculated_bytes_ -= text->size();
      speculations_[id - 1].reset();
    }
    std::string* const out = record.speculation ? speculation(*record.speculation) : &out_;
    if (!record.has_line || out == nullptr) continue;
    if (out == &out_) put_heading();
    const size_t start = out->size();
    const Probe& probe = *record.enabling->probe;
    if (!options_.quiet && options_.flow_indent) {
      const auto alike = [&](const Record& other) {
        return other.has_line && other.enabling->probe->name == probe.name;
      };
      const size_t index = &record - records.data();
      put_flow_label(*out, firing, probe, std::ranges::none_of(records.first(index), alike),
                     std::ranges::none_of(records.subspan(index + 1), alike));
    } else if (!options_.quiet) {
      fmt::format_to(std::back_inserter(*out), "{:>3} {:6} {:>32} ", cpu_of(firing), probe.id,
                     printable(probe.function + ":" + probe.name));
    }
    size_t done = 0;
    for (const auto& [place, command] : record.commands) {
      out->append(record.text, done, place - done);
      done = place;
      flush();
      console_.run_command(command);
    }
    out->append(record.text, done);
    if (!options_.quiet) *out += '\n';
    if (out == &out_) continue;
    if (out->size() > options_.speculation_size || speculated_bytes_ > kMaxSpeculatedBytes) {
      out->resize(start);
      ++speculative_drops_;
    }
    speculated_bytes_ += out->size() - start;
  }
  if (out_.size() >= kFull) flush();
}

void Journal::say(std::string_view line) {
  flush();
  console_.say(line);
}

void Journal::truncate() {
  flush();
  console_.truncate_output();
}

void Journal::drop_oldest_lines() {
  const size_t start = has_heading_ ? out_.find('\n') + 1 : 0;
  if (out_.size() - start <= options_.buffer_size) return;
  const size_t last_dropped = out_.size() - options_.buffer_size - 1;
  const size_t line_end = out_.find('\n', last_dropped);
  out_.erase(start, (line_end == std::string::npos ? last_dropped : line_end) + 1 - start);
}

void Journal::finish(std::string_view last) {
  if (options_.ring_buffer) drop_oldest_lines();
  console_.print(std::exchange(out_, {}).append(last));
}

void Journal::flush() {
  // A ring is printed only at the end.
  if (options_.ring_buffer) return out_.size() / 2 > options_.buffer_size ? drop_oldest_lines() : void();
  if (out_.empty()) return;
  console_.print(out_);
  out_.clear();
}

void Journal::report_drops() {
  if (const uint64_t count = std::exchange(drops_, 0))
    say(counted(count, "drop") + ": probes did not fire for events that were lost");
  if (const uint64_t count = std::exchange(failed_speculations_, 0))
    say(counted(count, "failed speculation") + " (no speculative buffer available)");
  if (const uint64_t count = std::exchange(speculative_drops_, 0)) say(counted(count, "speculative drop"));
}

}  // namespace stratrace::d
