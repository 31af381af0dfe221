#include "session/attachment.h"

#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <future>
#include <thread>

#include "attach/sandbox.h"
#include "session/target.h"
#include "support/text.h"

namespace stratrace::session {
namespace {

using attach::HeldThread;
using attach::Pause;
using attach::Refusal;
using wire::Outcome;

// A tracer that Ctrl-Z stopped in the middle of a pause would keep the process stopped too.
class SuspensionPutOff {
 public:
  SuspensionPutOff() = default;
  SuspensionPutOff(const SuspensionPutOff&) = delete;
  SuspensionPutOff& operator=(const SuspensionPutOff&) = delete;
  ~SuspensionPutOff() {
    std::signal(SIGTSTP, usual_);
    if (asked_.exchange(false)) kill(getpid(), SIGTSTP);
  }

 private:
  static inline std::atomic<bool> asked_;
  sighandler_t usual_ = std::signal(SIGTSTP, [](int /*signal*/) { asked_ = true; });
};

// See attach/pause.h for why each needs a thread.
template <typename Work>
auto during_pause(const attach::Process& process, Pause::Scope scope, Work work) {
  const SuspensionPutOff put_off;
  return std::async(std::launch::async,
                    [&] {
                      prctl(PR_SET_TIMERSLACK, 1);
                      Pause pause(process, scope);
                      return work(pause);
                    })
      .get();
}

}  // namespace

Attachment::Attachment(pid_t pid, Control& control, Hooks hooks)
    : process_(pid),
      control_(control),
      hooks_(std::move(hooks)),
      survey_(process_, control.agent, control.goals.adapters) {
  slip_.rendezvous = control.settings.rendezvous;
}

void Attachment::dismiss_agent(const attach::Process& process, const File& agent) {
  const attach::Process::Session session = process.session();
  const uint64_t entry =
      session.open && session.tracer == 0 ? attach::Survey(process, agent, nullptr).find_agent() : 0;
  if (entry == 0) return;
  const wire::Slip slip{.errand = wire::Errand::leave, .signal = attach::pick_ignored_signal(process.pid())};
  during_pause(process, Pause::Scope::one_thread, [&](Pause& pause) {
    HeldThread& thread = pause.threads.front();
    // It may have taken on a filter by a call that the agent did not see.
    if (attach::needs_sandbox_check(thread.tid())) attach::check_sandbox(thread.tid());
    attach::Errand(process, thread, entry, slip).finish();
  });
}

bool Attachment::step() {
  if (const pid_t tracer = process_.session().tracer) {
    if (tracer == getpid()) return true;  // It was forked by one that is traced already.
    throw Refusal(Refusal::Cause::other_tracer,
                  fmt::format("another Stratrace, process {}, is tracing it; stop that first", tracer));
  }
  dismiss_agent(process_, control_.agent);
  if (std::exchange(starting_, false)) std::this_thread::sleep_for(std::chrono::milliseconds(40));

  std::unique_lock lock(control_.mutex);
  for (const auto& [planner, particulars] : std::exchange(unplanned_, {})) planner->plan(particulars);
  survey_.update(control_.planners);
  const std::vector<Library> missing = missing_libraries();
  lock.unlock();

  agent_entry_ = survey_.find_agent();
  slip_.signal = attach::pick_ignored_signal(process_.pid());
  std::set<pid_t> unconfined;
  for (const pid_t tid : attach::threads_of(process_.pid())) {
    if (!attach::needs_sandbox_check(tid)) unconfined.insert(tid);
  }
  return during_pause(process_, Pause::Scope::all_threads, [&](Pause& pause) {
    const attach::Stacks stacks = examine(pause, unconfined);
    if (missing.empty()) return open_session(pause, stacks);
    load(pause, stacks, missing);
    return false;
  });
}

std::vector<Attachment::Library> Attachment::missing_libraries() const {
  const auto& modules = survey_.modules();
  std::vector<Library> missing;
  const auto add = [&](const std::string& path, std::string_view kind) {
    File file = File::open_for_reading(path);
    // The loader takes a name that it has met for the library that it met.
    const std::string name = fmt::format("{}-{}", kind, elf::ElfFile(file).build_id().substr(0, 12));
    if (!loaded_.contains(name)) return missing.push_back({std::move(file), name});
    constexpr std::string_view kCause =
        "its loader is out of address space or of room for thread-local data, or may not map code from "
        "memory";
    if (kind == "agent") throw Refusal(Refusal::Cause::unsuitable, std::string(kCause));
    control_.goals.notes.add(
        fmt::format("script layer not traced in process {}: {}", process_.pid(), kCause));
  };
  if (std::ranges::none_of(modules,
                           [](const auto& module) { return module.role == wire::ModuleRole::agent; }))
    add(control_.agent.name(), "agent");
  for (const attach::SurveyedModule& interpreter : modules) {
    const std::optional<uint32_t> number =
        interpreter.planner ? interpreter.planner->adapter() : std::nullopt;
    if (number && std::ranges::none_of(modules, [&](const auto& module) { return module.adapter == number; }))
      add(*control_.goals.adapters->path(*number), interpreter.planner->interpreter()->language);
  }
  return missing;
}

attach::Stacks Attachment::examine(const Pause& pause, const std::set<pid_t>& unconfined) const {
  survey_.confirm();
  attach::Stacks stacks;
  for (const HeldThread& thread : pause.threads) {
    if (!unconfined.contains(thread.tid()) && attach::needs_sandbox_check(thread.tid()))
      attach::check_sandbox(thread.tid());
    stacks.push_back(survey_.stack_of(thread));
  }
  return stacks;
}

void Attachment::load(Pause& pause, const attach::Stacks& stacks, const std::vector<Library>& libraries) {
  HeldThread& loader = attach::pick_loading_thread(survey_, pause, stacks);
  pause.restart_calls_afresh();
  pause.release_all_but(loader);
  for (const Library& library : libraries) {
    loaded_.insert(library.name);
    attach::load_library(process_, loader, survey_.libc(), library.file, library.name);
    if (!survey_.has_mapped(library.name)) attach::clear_loader_error(process_, loader, survey_.libc());
  }
}

bool Attachment::open_session(Pause& pause, const attach::Stacks& stacks) {
  attach::check_ready_for_session(survey_, pause, stacks);
  pause.restart_calls_afresh();
  wire::Slip slip = slip_;
  slip.errand = wire::Errand::open_session;
  slip.must_listen = !attach::shares_namespace(process_.pid(), "net");
  wire::LoadedAdapter* adapter = slip.adapters;
  for (const attach::SurveyedModule& module : survey_.modules()) {
    if (module.adapter && adapter != std::end(slip.adapters))
      *adapter++ = {module.symbol("stratrace_adapter_attach"), *module.adapter};
  }

  const auto arrival = std::make_shared<Arrival>(process_, survey_);
  const Arrival::Announcement announcement(control_, arrival.get());
  const Outcome outcome =
      attach::Errand(process_, pause.threads.front(), agent_entry_, slip).finish([&](int listener) {
        const File process = open_pidfd(process_.pid());
        hooks_.listen_at(File(static_cast<int>(syscall(SYS_pidfd_getfd, process.descriptor(), listener, 0))));
      });
  if (outcome == Outcome::already_ours) return true;
  if (outcome == Outcome::other_tracer)
    throw Refusal(Refusal::Cause::other_tracer, "another Stratrace is tracing it; stop that first");
  if (outcome == Outcome::launched)
    throw Refusal(Refusal::Cause::unsuitable,
                  "it was launched under Stratrace, whose probes are there for good");

  std::unique_lock lock(control_.mutex);
  unplanned_ = std::move(arrival->unplanned);
  lock.unlock();
  const bool opened = outcome == Outcome::done || outcome == Outcome::early;
  // An interpreter that is still not running at the third try is one that the program starts when it likes.
  starting_ = outcome == Outcome::early && ++early_openings_ < 3;
  if (!opened || starting_ || !unplanned_.empty()) {
    slip.errand = wire::Errand::leave;
    attach::Errand(process_, pause.threads.front(), agent_entry_, slip).finish();
    if (opened) return false;
    throw Refusal(
        Refusal::Cause::unsuitable,
        "the agent could not reach the tracer; the process needs four free descriptors, and Unix sockets");
  }

  hooks_.follow();
  join_threads(pause, stacks, arrival->staging);
  lock.lock();
  auto stack = stacks.begin();
  for (HeldThread& thread : pause.threads) arrival->staging.move_aside(thread, *stack++);
  arrival->staging.write_patches();
  return true;
}

void Attachment::join_threads(Pause& pause, const attach::Stacks& stacks, const attach::Staging& staging) {
  std::list<attach::Errand> errands;
  auto stack = stacks.begin();
  for (HeldThread& thread : pause.threads) {
    wire::Slip slip = slip_;
    slip.errand = wire::Errand::join_thread;
    const std::scoped_lock lock(control_.mutex);
    staging.describe_thread(thread, *stack++, slip);
    errands.emplace_back(process_, thread, agent_entry_, slip);
  }
  for (attach::Errand& errand : errands) errand.finish();
}

std::string Attachment::describe(const attach::BadMoment& moment) const {
  return fmt::format("{} is {}{}", moment.tid == 0 ? "it" : fmt::format("thread {}", moment.tid),
                     moment.doing, moment.stack.empty() ? "" : survey_.describe(moment.stack));
}

}  // namespace stratrace::session
