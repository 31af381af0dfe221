// Named spans. A program may begin and end them anywhere, so they give way to its functions:
//
// - One that is told to end beneath a live frame ends when that frame does.
// - One that outlives the function that began it is suspended, and goes on in the caller.
// - One that is open when its function yields is suspended. In a task, it goes on when the function is
// resumed.
//   Elsewhere nothing tells one generator from another, so it does not.
#include "stitch/stitcher.h"
#include "syscalls/captures.h"

namespace stratrace::stitch {

bool Stitcher::take_span(Lane& lane, const Function& probe, const recording::Record& record,
                         const Moment& now) {
  if (probe.name == "stratrace:span-end") {
    lane.end_span(now, record.word(0), record.word(1) == 0 ? End::returned : End::unwound);
    return true;
  }
  const std::optional<syscalls::Capture> name = syscalls::find_capture(record.bytes, 0);
  if (probe.name != "stratrace:span-begin" || record.word(2) >= wire::id(Layer::native)) return false;
  lane.enter_span(now, functions_.span(static_cast<Layer>(record.word(2)), name ? name->bytes : "(span)"),
                  record.word(1));
  return true;
}

void Lane::enter_span(const Moment& now, const Function& span, uint64_t number) {
  has_spans_ = true;
  enter_script(now, span, {}, {});
  frames_.back().position.address = number;
}

void Lane::end_span(const Moment& now, uint64_t number, End end) {
  const auto is_it = [&](const Frame& frame) {
    return frame.function->is_span && frame.position.address == number;
  };
  const auto found = std::find_if(frames_.rbegin(), frames_.rend(), is_it);
  if (found != frames_.rend()) {
    found->overdue = true;
    found->end = end;
    return end_overdue_spans(now);
  }
  for (auto& [berth, spans] : suspended_spans_) std::erase_if(spans, is_it);
  std::erase_if(suspended_spans_, [](const auto& entry) { return entry.second.empty(); });
}

void Lane::end_overdue_spans(const Moment& now) {
  while (!scripts_.empty() && frames_[scripts_.back()].overdue) end_top_script(frames_[scripts_.back()].end);
  settle(now);
}

void Lane::end_script_among_spans(const Moment& now, End end, const Function* function) {
  const auto is_it = [&](uint32_t index) {
    return function == nullptr ? !frames_[index].function->is_span : frames_[index].function == function;
  };
  const auto found = std::find_if(scripts_.rbegin(), scripts_.rend(), is_it);
  if (found == scripts_.rend()) return;
  std::vector<Frame> outliving;
  for (const uint32_t ending = *found; scripts_.back() != ending;) {
    const Frame& frame = frames_[scripts_.back()];
    const bool outlives = frame.function->is_span && !frame.overdue;
    if (outlives) outliving.insert(outliving.begin(), frame);
    end_top_script(outlives ? End::suspended : frame.overdue ? frame.end : end);
  }
  if (end == End::suspended && !outliving.empty()) {
    if (const std::optional<Berth> berth = berth_of_top_script()) suspended_spans_[*berth] = outliving;
    outliving.clear();
  }
  end_top_script(end);
  end_overdue_spans(now);
  if (outliving.empty()) return;
  if (ended_scripts_ != 0) flush_ended_scripts(now);
  inherit(now, outliving);
}

std::optional<Lane::Berth> Lane::berth_of_top_script() const {
  const size_t top = scripts_.back();
  if (task_.name.empty() || task_.frame > top || frames_[task_.frame].start != task_.start)
    return std::nullopt;
  const auto first = std::lower_bound(scripts_.begin(), scripts_.end(), task_.frame);
  return Berth(task_.name, scripts_.end() - first, frames_[top].function);
}

void Lane::resume_spans(const Moment& now) {
  const std::optional<Berth> berth = berth_of_top_script();
  if (const auto spans = berth ? suspended_spans_.extract(*berth) : decltype(suspended_spans_)::node_type())
    inherit(now, spans.mapped());
}

}  // namespace stratrace::stitch
