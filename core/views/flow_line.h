// One line of the flow trace.
#pragma once

#include "stitch/event.h"
#include "views/text_output.h"

namespace stratrace::views {

struct FlowStyle {
  bool colour = false;
  bool wall_clock = false;
};

class FlowLines {
 public:
  explicit FlowLines(FlowStyle style) : style_(style) {}

  void set_wall_clock(uint64_t at_start) { wall_clock_at_start_ = at_start; }

  void heading(fmt::memory_buffer& out) const;
  void line(fmt::memory_buffer& out, const stitch::Event& event);
  // A line of the tracer's own, placed as `event` is.
  void remark(fmt::memory_buffer& out, const stitch::Event& event, std::string_view text);

 private:
  struct Label {
    std::string layer;  // Padded.
    std::string name;
    std::string place;
  };

  static Label label_for(const stitch::Function& function);
  void begin_line(fmt::memory_buffer& out, const stitch::Event& event, std::string_view layer,
                  std::string_view colour);
  void end_line(fmt::memory_buffer& out) const;

  FlowStyle style_;
  uint64_t wall_clock_at_start_ = 0;
  PerFunction<Label> labels_;
  // The TIME and TID columns change less often than the line does.
  uint64_t microsecond_ = ~uint64_t{0};
  uint32_t tid_ = 0;
  std::string columns_;
};

// To three or four figures, with a unit.
void append_duration(fmt::memory_buffer& out, uint64_t nanoseconds);

}  // namespace stratrace::views
