#include "cli/dtrace_live.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <mutex>

#include "cli/commands.h"
#include "session/session.h"
#include "stitch/stitcher.h"

namespace stratrace::cli {
namespace {

constexpr size_t kColumnSize = 64 << 10;
constexpr uint64_t kSecond = 1'000'000'000;

std::atomic<bool> interrupted;

// From before BEGIN prints anything, so that whoever reads that may interrupt. A session then takes them
// over.
sigset_t catch_interrupts() {
  sigset_t caught;
  sigemptyset(&caught);
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
    if (signal == SIGHUP && std::signal(signal, SIG_IGN) == SIG_IGN) continue;  // As by nohup.
    std::signal(signal, [](int /*signal*/) { interrupted = true; });
    sigaddset(&caught, signal);
  }
  return caught;
}

std::string how_it_ended(int status) {
  if (status == 0) return "has exited";
  if (!WIFSIGNALED(status)) return fmt::format("exited with status {}", WEXITSTATUS(status));
  const char* name = sigabbrev_np(WTERMSIG(status));
  return "terminated by SIG" + (name != nullptr ? name : std::to_string(WTERMSIG(status)));
}

// A session's lines speak of `run`'s options, and those that it starts with come again at its close.
void say_in_terms_of_d(std::string line) {
  static std::mutex mutex;
  static std::set<std::string> said;
  if (const std::scoped_lock lock(mutex); !said.insert(line).second) return;
  for (const auto& [theirs, ours] :
       {std::pair<std::string_view, const char*>("--native '", "the pid probes of '"),
        {"as root, --syscalls kernel shows them", "root sees them"}}) {
    if (const size_t at = line.find(theirs); at != std::string::npos) line.replace(at, theirs.size(), ours);
  }
  say(line);
}

}  // namespace

bool LiveRun::trace(session::Options options) const {
  // People take BEGIN's output to mean that the probes are on, so it waits until the attach is complete, and
  // so do ticks.
  File attached;
  if (!options.pids.empty()) {
    int ends[2];
    checked(pipe2(ends, O_CLOEXEC | O_NONBLOCK), "create a pipe");
    attached = File(ends[0]);
    options.ready_descriptor = ends[1];
    console.hold();
    dispatcher.hold_timers();
  }
  const auto show_held = [&] {
    attached = {};
    announce();
    console.release();
    dispatcher.release_timers();
  };

  uint32_t target = 0;
  bool running = false;
  bool closed = false;
  stitch::Stitcher stitcher(dispatcher);
  session::Output output{
      .blocks = stitcher, .column_size = kColumnSize, .live = true, .say = say_in_terms_of_d};
  output.ready = [&](uint32_t pid) {
    catch_interrupts();
    if (!attached) announce();
    dispatcher.start(target = pid);
    return running = !dispatcher.has_exited();
  };
  output.has_enough = [&] {
    if (char byte = 0; attached && read(attached.descriptor(), &byte, 1) == 1) show_held();
    return dispatcher.has_exited() || interrupted;
  };
  output.close = [&] {
    stitcher.finish();
    closed = true;
  };
  const int status = session::Session(options).run(output);
  if (attached) show_held();
  // dtrace kills what it launched. This lets the program clean up, or decline.
  if (status < 0 && running && options.pids.empty() && !console.failed())
    kill(static_cast<pid_t>(target), SIGTERM);
  if (status >= 0 && !dispatcher.has_exited()) notice(fmt::format("pid {} {}", target, how_it_ended(status)));
  return closed || !running;
}

void LiveRun::run_alone() const {
  const sigset_t caught = catch_interrupts();
  sigset_t while_waiting;
  sigprocmask(SIG_BLOCK, &caught, &while_waiting);
  std::signal(SIGPIPE, SIG_IGN);
  announce();
  const auto start = std::chrono::steady_clock::now();
  dispatcher.start(0);
  while (true) {
    const uint64_t now = std::chrono::nanoseconds(std::chrono::steady_clock::now() - start).count();
    dispatcher.tick(now);
    if (interrupted || dispatcher.has_exited()) return;
    const uint64_t wait = dispatcher.next_timer() - now;
    const timespec timeout{static_cast<time_t>(wait / kSecond), static_cast<long>(wait % kSecond)};
    ppoll(nullptr, 0, &timeout, &while_waiting);
  }
}

}  // namespace stratrace::cli
