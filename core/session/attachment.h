// Putting the agent into one running process, a short pause at a time.
//
//   1. Once for each process: a thread at a safe point loads the agent and the adapters, while the others
//   run.
//   2. With all threads stopped, the agent greets the tracer and writes the trampolines; each thread reports
//   its
//      open frames; and the tracer writes the patches.
//
// Reading and planning the modules is done before either, while the process runs.
#pragma once

#include "attach/safe_points.h"
#include "session/conversation.h"

namespace stratrace::session {

class Attachment {
 public:
  struct Hooks {
    std::function<void()> follow;                  // Its events are about to begin.
    std::function<void(File listener)> listen_at;  // A socket for agents in its network namespace.
  };

  // Throws a Refusal.
  Attachment(pid_t pid, Control& control, Hooks hooks);

  // Takes the next step, and returns whether that was the last. Throws a BadMoment, or Error.
  bool step();
  // If not, it needs a new Attachment, whatever step() made of that.
  [[nodiscard]] bool has_same_image() const { return process_.has_same_image(); }
  [[nodiscard]] std::string describe(const attach::BadMoment& moment) const;

  // Has the agent take its hooks out, if it has yet to notice that its tracer has gone.
  static void dismiss_agent(const attach::Process& process, const File& agent);

 private:
  struct Library {
    File file;
    std::string name;
  };

  [[nodiscard]] std::vector<Library> missing_libraries() const;
  attach::Stacks examine(const attach::Pause& pause, const std::set<pid_t>& unconfined) const;
  void load(attach::Pause& pause, const attach::Stacks& stacks, const std::vector<Library>& libraries);
  bool open_session(attach::Pause& pause, const attach::Stacks& stacks);
  void join_threads(attach::Pause& pause, const attach::Stacks& stacks, const attach::Staging& staging);

  attach::Process process_;
  Control& control_;
  Hooks hooks_;
  attach::Survey survey_;
  wire::Slip slip_{};
  uint64_t agent_entry_ = 0;
  std::set<std::string> loaded_;
  std::vector<Arrival::Unplanned> unplanned_;
  int early_openings_ = 0;
  bool starting_ = false;
};

}  // namespace stratrace::session
