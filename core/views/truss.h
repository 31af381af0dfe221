// `stratrace truss`: one line for each system call, as it returns, with the script line that caused it.
#pragma once

#include <map>
#include <set>
#include <unordered_map>

#include "stitch/event.h"
#include "unwind/mixed_stack.h"
#include "views/text_output.h"

namespace stratrace::views {

struct TrussOptions {
  bool counts = false;
  bool relative = false;
  bool elapsed = false;
  bool follow = false;
  bool ids = false;
  bool on_cpu = false;
  bool stacks = false;
  bool failed = false;
  std::vector<uint32_t> only;
};

class Truss : public stitch::EventSink {
 public:
  Truss(File file, TrussOptions options);

  void begin(const stitch::Plan& plan) override { has_waits_ = plan.has_waits; }
  void module(const stitch::Module& module) override;
  void image_ended(uint64_t image) override { unwinder_.forget_image(image); }
  void event(const stitch::Event& event) override;
  void tick(uint64_t /*time*/) override { out_.flush(); }
  void finish() override;

 private:
  using ScriptFrame = unwind::ScriptFrame;
  struct Call {
    bool shown = false;
    std::vector<uint64_t> arguments;
    std::string captures;
    std::string cause;
    std::string stack;
  };
  struct Lane {
    std::vector<ScriptFrame> scripts;
    std::vector<Call> calls;  // A signal handler's may be inside another.
  };
  struct Exec {
    stitch::Event end;
    Call call;
  };

  Call begin_call(const Lane& lane, const stitch::Event& entry);
  void take_exec(const stitch::Event& event);
  void print(const Call& call, const stitch::Event& end, std::string_view command = {});
  std::string stack_text(const Lane& lane, const stitch::Origin& origin);

  TextOutput out_;
  TrussOptions options_;
  bool has_waits_ = false;
  std::set<uint32_t> roots_;  // The processes that were launched or attached to.  // Nothing else has an
                              // event before it has forked.
  std::unordered_map<uint64_t, Lane> lanes_;
  std::unordered_map<uint32_t, Exec> execs_;  // By pid: those that succeeded, waiting for their arguments.
  std::map<std::string_view, uint64_t> counts_;
  unwind::Unwinder unwinder_;
};

}  // namespace stratrace::views
