// A target that is running already: one or more processes, and perhaps their descendants. A thread of its own
// attaches to each as soon as that is safe, and in the end has their agents leave.
#pragma once

#include <condition_variable>
#include <list>
#include <thread>

#include "collect/collector.h"
#include "session/attachment.h"
#include "session/options.h"
#include "session/target.h"

namespace stratrace::session {

// Throws Error if it is plain already that a process cannot be traced.
void check_attachable(const Options& options);
// The threads that the processes have now.
std::vector<uint32_t> threads_to_attach(const Options& options);

class Attacher : public Target {
 public:
  // All of these are called on the attacher's thread.
  struct Hooks {
    std::function<void(File listener)> listen_at;
    std::function<void(const std::string& line)> say;
    std::function<void()>
        under_way;  // All are attached, or one is keeping the rest waiting. It may come twice.
    std::function<void()> failed;
    std::function<void()> finished;
  };

  Attacher(const Options& options, Control& control);

  // `kernel` may be null.
  void start(collect::Collector& collector, kernel::KernelSource* kernel, Hooks hooks);
  // Tracing is ending, which is no fault of an attach that it cuts short.
  void expect_refusals() { ending_ = true; }
  // Tracing is over. `pids` are the processes of the tree that are left.
  void finish(std::set<pid_t> pids);
  // Waits for the thread, which must be done with what start() was given.
  void join() { thread_ = {}; }

  void add_notes(Notes& notes) const override;
  void check_outcome() const override;

 private:
  struct Candidate {
    Candidate(pid_t its_pid, bool is_named) : pid(its_pid), named(is_named) {}

    pid_t pid;
    bool named;  // By the user, rather than found among descendants.
    std::optional<Attachment> attachment;
    bool followed = false;
    bool announced = false;
    unsigned tries = 0;
    attach::Deadline first_try;
    attach::Deadline next_try;
    pid_t obstacle = 0;  // A thread that stands in the way, and where it was blocked then.
    std::string obstacle_place;
  };

  void run(const std::stop_token& stop);
  void attach_all(const std::stop_token& stop);
  // Returns whether it is dealt with.
  bool try_attach(Candidate& candidate);
  void put_off(Candidate& candidate, const attach::BadMoment& moment);
  void do_without_agent(Candidate& candidate, const attach::Refusal& refusal);
  void follow(Candidate& candidate, bool has_agent);
  void add_children(pid_t pid);

  const Options& options_;
  Control& control_;
  collect::Collector* collector_ = nullptr;
  kernel::KernelSource* kernel_ = nullptr;
  Hooks hooks_;
  std::list<Candidate> candidates_;
  std::set<pid_t> met_;
  std::atomic<bool> ending_ = false;

  mutable std::mutex mutex_;
  std::condition_variable_any wakeup_;
  std::map<pid_t, std::string> waiting_;  // What each is doing.
  std::optional<Error> failure_;
  std::set<pid_t> left_;
  std::jthread thread_;
};

}  // namespace stratrace::session
