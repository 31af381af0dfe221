// The VIEW options: which frames to show. The depths in what it passes on count
// only what is shown.
#pragma once

#include <unordered_map>
#include <vector>

#include "views/held_event.h"

namespace stratrace::views {

struct FilterOptions {
  std::vector<std::string> under;
  std::vector<std::string> hide;
  std::vector<std::string> hide_marks;
  std::vector<uint32_t> pids;
  std::vector<uint32_t> tids;
  uint64_t slower_than = 0;
  uint32_t depth = ~0U;
  uint64_t since = 0;
  uint64_t until = ~uint64_t{0};

  bool operator==(const FilterOptions&) const = default;
};

// `nap` also means `main::nap`, `Clock.nap` and `Clock#nap`.
bool is_named(const std::string& glob, std::string_view name);

class Filter : public stitch::EventSink {
 public:
  Filter(FilterOptions options, stitch::EventSink& next) : options_(std::move(options)), next_(next) {}

  void begin(const stitch::Plan& plan) override { next_.begin(plan); }
  void forked(uint32_t parent_pid, uint32_t child_pid) override { next_.forked(parent_pid, child_pid); }
  void interpreter_lock(uint32_t pid, const stitch::InterpreterLock& lock) override {
    next_.interpreter_lock(pid, lock);
  }
  void event(const stitch::Event& event) override;
  void tick(uint64_t time) override;
  void finish() override { next_.finish(); }

  // Whether any function matched --under.
  [[nodiscard]] bool found_under() const { return found_under_; }

 private:
  struct Open {
    bool kept;
    bool under;
  };
  struct Lane {
    std::vector<Open> frames;
    uint32_t kept = 0;            // How many of them pass, leaving --slower-than aside.
    std::vector<HeldEvent> held;  // The innermost of those, which are not yet known to be slow.
  };
  struct Verdict {
    bool known = false;
    bool under = false;
    bool hidden = false;
  };

  void enter(Lane& lane, const stitch::Event& event);
  void leave(Lane& lane, const stitch::Event& event);
  void release_slow(Lane& lane, uint64_t now);
  void pass(stitch::Event event, uint32_t depth);
  [[nodiscard]] bool is_hidden(std::string_view mark) const;
  Verdict judge(const stitch::Function& function);

  FilterOptions options_;
  stitch::EventSink& next_;
  std::unordered_map<uint64_t, Lane> lanes_;
  std::vector<Verdict> verdicts_;
  bool found_under_ = false;
};

}  // namespace stratrace::views
