// One line of the flow trace.
#pragma once

#include "stitch/event.h"
#include "views/text_output.h"

namespace stratrace::views {

struct FlowStyle {
  bool colour = false;
  bool wall_clock = false;
  bool diffable = false;
};

// Calls that were like the one before them.
struct Repeat {
  uint64_t count = 0;
  uint64_t total = 0;
  uint64_t longest = 0;
};

class FlowLines {
 public:
  explicit FlowLines(FlowStyle style) : style_(style) {}

  void set_wall_clock(uint64_t at_start) { wall_clock_at_start_ = at_start; }

  void heading(fmt::memory_buffer& out) const;
  void line(fmt::memory_buffer& out, const stitch::Event& event);
  // Lines that stand for others, placed as `event` is.
  void startup(fmt::memory_buffer& out, const stitch::Event& event, size_t events, uint64_t duration);
  void repeat(fmt::memory_buffer& out, const stitch::Event& event, const Repeat& repeat);

 private:
  struct Label {
    std::string layer;  // Padded.
    std::string name;
    std::string place;
  };

  static Label label_for(const stitch::Function& function);
  void remark(fmt::memory_buffer& out, const stitch::Event& event, std::string_view text);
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
std::string duration_text(uint64_t nanoseconds);

}  // namespace stratrace::views
