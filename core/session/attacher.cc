#include "session/attacher.h"

#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "support/text.h"

namespace stratrace::session {
namespace {

using namespace std::chrono_literals;
using attach::Refusal;
using Clock = std::chrono::steady_clock;

// A process that is busy in libc is soon caught outside it. After this many tries, they come seldom.
constexpr unsigned kEagerTries = 400;

Error cannot_attach(pid_t pid, std::string_view why) {
  return Error(fmt::format("cannot attach to process {}: {}", pid, why));
}

bool wants_agent(const Options& options) {
  return options.script_layer || options.native_layer || !options.captures.usdt.requests.empty();
}

// Whether the kernel's view alone is a fair answer to what was asked.
bool can_do_without_agent(const Options& options, const Refusal& refusal) {
  return refusal.cause == Refusal::Cause::unsuitable ||
         (refusal.cause == Refusal::Cause::forbidden && options.agent_is_optional);
}

}  // namespace

void check_attachable(const Options& options) {
  for (const pid_t pid : options.pids) {
    open_process(pid);
    try {
      if (geteuid() == 0 && !wants_agent(options)) continue;
      if (const pid_t tracer = attach::Process(pid).session().tracer)
        throw cannot_attach(
            pid, fmt::format("another Stratrace, process {}, is tracing it; stop that first", tracer));
    } catch (const Refusal& refusal) {
      if (geteuid() != 0 || !can_do_without_agent(options, refusal)) throw cannot_attach(pid, refusal.what());
    }
  }
}

std::vector<uint32_t> threads_to_attach(const Options& options) {
  std::vector<uint32_t> threads;
  for (std::vector<pid_t> pids = options.pids; !pids.empty();) {
    const pid_t pid = pids.back();
    pids.pop_back();
    if (pid == getpid()) continue;
    std::ranges::copy(attach::threads_of(pid), std::back_inserter(threads));
    if (options.children) std::ranges::copy(attach::children_of(pid), std::back_inserter(pids));
  }
  return threads;
}

Attacher::Attacher(const Options& options, Control& control)
    : options_(options), control_(control), met_{getpid()} {
  adopt(options.pids.front());
  for (const pid_t pid : options.pids) {
    if (met_.insert(pid).second) candidates_.emplace_back(pid, true);
  }
}

void Attacher::start(collect::Collector& collector, kernel::KernelSource* kernel, Hooks hooks) {
  collector_ = &collector;
  kernel_ = kernel;
  hooks_ = std::move(hooks);
  thread_ = std::jthread([this](const std::stop_token& stop) { run(stop); });
}

void Attacher::finish(std::set<pid_t> pids) {
  const std::scoped_lock lock(mutex_);
  left_ = std::move(pids);
  thread_.request_stop();
}

void Attacher::run(const std::stop_token& stop) {
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, nullptr);
  attach_all(stop);
  collector_->expect_no_more();

  std::unique_lock lock(mutex_);
  wakeup_.wait(lock, stop, [] { return false; });
  left_.merge(met_);
  lock.unlock();
  // An agent leaves by itself at its next event, but an idle process has none.
  for (const pid_t pid : left_) {
    try {
      Attachment::dismiss_agent(attach::Process(pid), control_.agent);
    } catch (const attach::BadMoment&) {
      continue;
    } catch (const Error&) {
      continue;
    }
  }
  hooks_.finished();
}

void Attacher::attach_all(const std::stop_token& stop) {
  size_t attached = 0;
  while (!candidates_.empty() && !stop.stop_requested()) {
    Candidate& next = *std::ranges::min_element(candidates_, {}, &Candidate::next_try);
    std::unique_lock lock(mutex_);
    if (wakeup_.wait_until(lock, stop, next.next_try, [&] { return failure_.has_value(); }))
      return hooks_.failed();
    lock.unlock();
    if (stop.stop_requested() || !try_attach(next)) continue;
    attached += next.followed ? 1 : 0;
    if (options_.children) add_children(next.pid);
    lock.lock();
    waiting_.erase(next.pid);
    candidates_.remove_if([&](const Candidate& candidate) { return &candidate == &next; });
    if (failure_) return hooks_.failed();
  }
  hooks_.under_way();
  if (stop.stop_requested() || attached == 0) return;
  if (!options_.like_dtrace)
    hooks_.say(attached == 1 && options_.pids.size() == 1
                   ? fmt::format("attached to process {}", pid())
                   : fmt::format("attached to {} processes", attached));
  if (options_.ready_descriptor >= 0)
    std::ignore = write(File(options_.ready_descriptor).descriptor(), "!", 1);
}

void Attacher::add_children(pid_t pid) {
  for (const pid_t child : attach::children_of(pid)) {
    if (met_.insert(child).second) candidates_.emplace_back(child, false);
  }
}

bool Attacher::try_attach(Candidate& candidate) {
  if (!wants_agent(options_) && !control_.settings.inline_syscalls) {
    follow(candidate, false);
    return true;
  }
  // Each pause can restart a timeout, so one that must fail is not made.
  if (!candidate.obstacle_place.empty() &&
      attach::proc_text(candidate.obstacle, "syscall") == candidate.obstacle_place) {
    put_off(candidate, {});
    return false;
  }
  try {
    if (!candidate.attachment || !candidate.attachment->has_same_image()) {
      candidate.first_try = Clock::now();
      candidate.attachment.emplace(candidate.pid, control_,
                                   Attachment::Hooks{[&] { follow(candidate, true); }, hooks_.listen_at});
    }
    return candidate.attachment->step();
  } catch (const attach::BadMoment& moment) {
    put_off(candidate, moment);
    return false;
  } catch (const std::exception& error) {
    const auto* refusal = dynamic_cast<const Refusal*>(&error);
    if (attach::regions_of(candidate.pid).empty() && refusal == nullptr) {
      do_without_agent(candidate, Refusal(Refusal::Cause::gone, "it has exited"));
    } else if (candidate.attachment && !candidate.attachment->has_same_image()) {
      candidate.attachment.reset();
      return false;
    } else {
      do_without_agent(candidate,
                       refusal != nullptr ? *refusal : Refusal(Refusal::Cause::unsuitable, error.what()));
    }
  }
  return true;
}

// An empty `moment` means that the obstacle has not moved.
void Attacher::put_off(Candidate& candidate, const attach::BadMoment& moment) {
  const std::scoped_lock lock(mutex_);
  candidate.next_try = Clock::now() + (moment.doing.empty()              ? 5ms
                                       : ++candidate.tries < kEagerTries ? 200us
                                                                         : 1s);
  if (!moment.doing.empty()) {
    if (candidate.tries == 1 || candidate.tries % 64 == 0 || candidate.obstacle != moment.tid ||
        !candidate.obstacle_place.empty())
      waiting_[candidate.pid] = candidate.attachment->describe(moment);
    candidate.obstacle = moment.tid;
    // A blocked thread goes back to its system call as soon as it is let go.
    if (moment.blocked) std::this_thread::sleep_for(1ms);
    candidate.obstacle_place = moment.blocked ? attach::proc_text(moment.tid, "syscall") : "";
    if (candidate.obstacle_place.starts_with("running")) candidate.obstacle_place.clear();
  }
  if (Clock::now() - candidate.first_try < 500ms || std::exchange(candidate.announced, true)) return;
  hooks_.say(fmt::format("waiting until it is safe to attach to process {}: {}", candidate.pid,
                         waiting_[candidate.pid]));
  if (kernel_ != nullptr) follow(candidate, true);
  hooks_.under_way();
  if (options_.children) add_children(candidate.pid);
}

void Attacher::do_without_agent(Candidate& candidate, const Refusal& refusal) {
  if (ending_) return;
  const bool kernel_will_do =
      kernel_ != nullptr && (can_do_without_agent(options_, refusal) || !candidate.named);
  if (refusal.cause == Refusal::Cause::gone && (!candidate.named || candidate.followed)) return;
  if (candidate.named && !kernel_will_do) {
    const std::scoped_lock lock(mutex_);
    failure_ = cannot_attach(candidate.pid, refusal.what());
    return;
  }
  control_.goals.notes.add(fmt::format("not seen inside process {{}}: {}", refusal.what()),
                           std::to_string(candidate.pid));
  if (kernel_will_do) follow(candidate, false);
}

void Attacher::follow(Candidate& candidate, bool has_agent) {
  if (std::exchange(candidate.followed, true)) return;
  const File process = open_pidfd(candidate.pid);
  if (kernel_ != nullptr && kernel_->follows(process.descriptor())) return;
  collect::Collector::Newcomer newcomer{
      static_cast<uint32_t>(candidate.pid), kernel_ != nullptr ? kernel_->new_task() : 0,
      attach::proc_text(candidate.pid, "cmdline").substr(0, CAPTURE_MAX_SIZE)};
  if (!has_agent && options_.unwinds()) {
    const std::scoped_lock lock(control_.mutex);
    newcomer.image = control_.images.size();
    control_.images.emplace_back();
    for (const auto& [module, end, identity] : attach::mapped_files(candidate.pid))
      collector_->add_module({*newcomer.image, module.load_bias, module.start, end, wire::id(module.role)},
                             module.path + '\0' + identity);
  }
  collector_->add_process(newcomer);
  if (kernel_ == nullptr) return;
  kernel_->follow_running(process.descriptor(), newcomer.task);
  for (const pid_t tid : attach::threads_of(candidate.pid)) kernel_->sample(tid);
}

void Attacher::add_notes(Notes& notes) const {
  const std::scoped_lock lock(mutex_);
  if (failure_) return notes.clear();  // They would only bury the error.
  for (const auto& [pid, doing] : waiting_)
    notes.add(fmt::format("not seen inside process {}: it was never safe to attach, because {}", pid, doing));
}

void Attacher::check_outcome() const {
  const std::scoped_lock lock(mutex_);
  if (failure_) throw Error(*failure_);
}

}  // namespace stratrace::session
