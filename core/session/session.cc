#include "session/session.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <future>
#include <thread>

#include "collect/collector.h"
#include "recording/recording_file.h"
#include "session/control_socket.h"
#include "session/event_loop.h"
#include "session/installation.h"
#include "session/kernel_setup.h"
#include "session/signal_witness.h"

namespace stratrace::session {
namespace {

using namespace std::chrono_literals;
using wire::Kind;

// The program's pipes must close when it closes them, so the tracer keeps none of what it inherited but
// stderr.
void drop_inherited_descriptors() {
  const File null(checked(open("/dev/null", O_RDWR | O_CLOEXEC), "open /dev/null"));
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
    const int descriptor = std::stoi(entry.path().filename());
    const bool inherited = (fcntl(descriptor, F_GETFD) & FD_CLOEXEC) == 0;
    if (inherited && descriptor != STDERR_FILENO) dup2(null.descriptor(), descriptor);
  }
}

// For the tracer alone: the program has already been forked.
void prepare_tracer_process() {
  drop_inherited_descriptors();
  std::signal(SIGCHLD, SIG_DFL);
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;  // One for each process of the tree.
  setrlimit(RLIMIT_NOFILE, &files);
}

class Run {
 public:
  Run(const Options& options, probes::Selection& selection, const std::string& script_globs,
      const Command& command, const Output& output)
      : options_(options),
        output_(output),
        control_{.goals = {selection, functions_, options.script_layer ? &adapters_ : nullptr, false, notes_},
                 .agent = File::open_for_reading(agent_path())},
        listener_(listen_for_agents(control_.settings.rendezvous)),
        launcher_(command, control_.settings.rendezvous) {
    prepare_tracer_process();
    configure(script_globs);
  }

  Result run() {
    collect::Clock clock;
    control_.settings.use_tsc = clock.uses_tsc();
    recording::BlockEncoder encoder(output_.blocks, output_.column_size);
    write_plan(encoder, clock);
    collect::Collector collector(
        {arena_, kernel_->programs(), kernel_->graph(), clock, functions_}, encoder, notes_, launcher_.pid(),
        [&](uint32_t pid) { loop_.post([&, pid] { watch_process(collector, pid); }); });
    control_.on_module = [&](auto words, auto bytes) { collector.add_module(words, std::move(bytes)); };

    loop_.on_readable(listener_.descriptor(), [&] { return accept_agents(); });
    loop_.on_readable(launcher_.pidfd(), [&] { return reap(collector); });
    for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGQUIT}) {
      // One that the tracer was told to ignore, as by nohup, the program ignores too.
      if (std::signal(signal, SIG_IGN) != SIG_IGN)
        loop_.on_signal(signal, [this, signal] { pass_on(signal); });
    }
    if (options_.duration) loop_.after(*options_.duration, [&] { stop_tracing("--duration has passed"); });

    const std::jthread collecting(
        [&](const std::stop_token& abandoned) { collect(collector, encoder, abandoned); });
    launcher_.release();
    loop_.run();
    launcher_.check_outcome();
    return {wait_status_.value_or(0), output_failed_};
  }

 private:
  void configure(const std::string& script_globs) {
    wire::Settings& settings = control_.settings;
    const auto rules = syscalls::capture_rules(options_.detail);
    std::copy(rules.begin(), rules.end(), settings.syscall_rules);
    script_globs.copy(settings.script_globs, sizeof settings.script_globs - 1);
    agent_path().native().copy(settings.library_path, sizeof settings.library_path - 1);
    settings.ruby = options_.ruby;
    control_.arena = arena_.descriptor();
    settings.script_lines = options_.script_lines;
    settings.copy_stacks = options_.detail.stacks;
    kernel_.emplace(options_, control_, launcher_);
  }

  void write_plan(recording::BlockEncoder& encoder, const collect::Clock& clock) {
    std::string plan = fmt::format(
        "version={1}{0}script={2:d}{0}native={3:d}{0}syscalls={4}{0}kernel={5:d}{0}kernel-depth={6}", '\0',
        STRATRACE_VERSION, options_.script_layer, options_.native_layer, kernel_->syscall_source(),
        options_.kernel_layer && kernel_->programs() != nullptr,
        kernel_->graph() != nullptr ? options_.kernel_depth : 0);
    for (const auto& [key, values] : {std::pair("native-glob", &options_.native_globs),
                                      {"script-glob", &options_.script_globs},
                                      {"skip-glob", &options_.skip_globs}}) {
      for (const std::string& value : *values) plan += fmt::format("{}{}={}", '\0', key, value);
    }
    const uint64_t wall_clock = clock.wall_clock_at_start();
    encoder.put(Kind::plan, 0, 0, {&wall_clock, 1}, plan);
  }

  // The main thread.

  bool accept_agents() {
    while (true) {
      auto socket = std::make_shared<ControlSocket>(listener_.descriptor(), control_);
      if (!socket->is_open()) return true;
      if (!tracing_) continue;
      loop_.on_readable(socket->descriptor(), [this, socket] {
        try {
          return socket->serve();
        } catch (const std::exception& error) {
          notes_.add("not probed: {}", error.what());
          return false;
        }
      });
    }
  }

  void watch_process(collect::Collector& collector, uint32_t pid) {
    auto pidfd = std::make_shared<File>(open_pidfd(static_cast<pid_t>(pid)));
    if (!*pidfd && errno == EMFILE) return loop_.after(10ms, [&, pid] { watch_process(collector, pid); });
    if (!*pidfd) return collector.process_exited(pid);
    loop_.on_readable(pidfd->descriptor(), [this, &collector, pid, pidfd] {
      collector.process_exited(pid);
      control_.uprobes.forget(static_cast<pid_t>(pid));
      return false;
    });
  }

  bool reap(collect::Collector& collector) {
    waitpid(launcher_.pid(), &wait_status_.emplace(), 0);
    collector.process_exited(launcher_.pid());
    if (!tracing_) loop_.stop();
    // Its children had the signal too, or were told by it; those that linger have other plans.
    if (signalled_) loop_.after(1s, [&] { stop_tracing("the program has ended; its children run on"); });
    return false;
  }

  void pass_on(int signal) {
    signalled_ = true;
    const bool to_group = witness_.also_received(signal);
    if (wait_status_) {
      stop_tracing("the tracer was signalled; the program's children run on");
    } else if (!to_group || getpgid(launcher_.pid()) != getpgrp()) {
      kill(launcher_.pid(), signal);
    }
  }

  void stop_tracing(const char* reason) {
    const char* none = nullptr;
    stop_reason_.compare_exchange_strong(none, reason);
    arena_.ring_doorbell();
  }

  // Runs on the main thread, which owns the selection, while the collector's waits.
  void note_on_main_thread(const std::stop_token& abandoned) {
    auto noted = std::make_shared<std::promise<void>>();
    loop_.post([this, noted] {
      control_.goals.selection.note_unmatched(notes_);
      launcher_.note_refusal(notes_);
      noted->set_value();
    });
    for (const auto done = noted->get_future();
         !abandoned.stop_requested() && done.wait_for(10ms) != std::future_status::ready;) {
    }
  }

  // The collector's thread.

  void collect(collect::Collector& collector, recording::BlockEncoder& encoder,
               const std::stop_token& abandoned) {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, nullptr);
    try {
      try {
        collect_rounds(collector, encoder, abandoned);
      } catch (const recording::SizeLimitReached&) {
        stop_reason_ = "--max-size was reached";
      }
      dismiss();
      if (const char* reason = stop_reason_) notes_.add(fmt::format("tracing stopped early: {}", reason));
      collector.sum_up();
      note_on_main_thread(abandoned);
      close_output(encoder);
    } catch (const OutputClosed&) {
      dismiss();
    } catch (const std::exception& error) {
      dismiss();
      output_failed_ = true;
      output_.say(fmt::format("{}; tracing has stopped, and the program runs on", error.what()));
    }
    loop_.post([this] {
      tracing_ = false;
      if (wait_status_) loop_.stop();
    });
  }

  void collect_rounds(collect::Collector& collector, recording::BlockEncoder& encoder,
                      const std::stop_token& abandoned) {
    // A recording is written out this often, so that little is lost if the tracer is killed.
    constexpr auto kFlushInterval = 200ms;
    auto last_flush = std::chrono::steady_clock::now();
    for (bool last = false; !last;) {
      last = stop_reason_ != nullptr || abandoned.stop_requested();
      const bool busy = collector.round(output_.live);
      if (collector.tree_has_exited()) {
        stop_reason_ = nullptr;
        last = true;
      }
      const auto now = std::chrono::steady_clock::now();
      if (output_.live || last || now - last_flush > kFlushInterval) {
        encoder.flush();
        last_flush = now;
      }
      if (!last) arena_.wait_for_doorbell(busy ? 1ms : 8ms);
    }
  }

  void dismiss() {
    arena_.dismiss_agents();
    kernel_->stop();
  }

  void close_output(recording::BlockEncoder& encoder) {
    const std::vector<std::string> lines = notes_.lines();
    for (const std::string& line : lines) {
      try {
        encoder.put(Kind::note, 0, 0, {}, line);
        encoder.flush();
      } catch (const recording::SizeLimitReached&) {
        continue;  // It is still said.
      }
    }
    output_.close();
    for (const std::string& line : lines) output_.say(line);
  }

  const Options& options_;
  const Output& output_;
  Notes notes_;
  probes::FunctionTable functions_;
  probes::Adapters adapters_{adapter_folders()};
  Control control_;
  File listener_;
  Launcher launcher_;
  SignalWitness witness_;
  collect::SharedArena arena_;
  std::optional<KernelSetup> kernel_;
  EventLoop loop_;

  std::optional<int> wait_status_;
  bool signalled_ = false;
  bool tracing_ = true;
  std::atomic<const char*> stop_reason_ = nullptr;
  std::atomic<bool> output_failed_ = false;
};

std::string encode_script_globs(const Options& options) {
  std::string globs;
  for (const auto& [sign, list] : {std::pair('+', &options.script_globs), {'-', &options.skip_globs}}) {
    for (const std::string& glob : *list) {
      if (glob.empty() || !options.script_layer) {
        throw Error(fmt::format("{} '{}' can never match: {}", sign == '+' ? "--script" : "--skip", glob,
                                glob.empty() ? "it is empty" : "--layers leaves out the script layer"),
                    2);
      }
      globs += sign + glob + '\0';
    }
  }
  if (globs.size() >= sizeof(wire::Settings::script_globs)) {
    throw Error(fmt::format("the --script and --skip globs may take {} bytes in all",
                            sizeof(wire::Settings::script_globs) - 1),
                2);
  }
  return globs;
}

}  // namespace

Session::Session(Options options)
    : options_(std::move(options)),
      selection_(options_.native_layer, options_.native_globs),
      script_globs_(encode_script_globs(options_)),
      command_(options_.command, options_.user) {}

Result Session::run(const Output& output) {
  return Run(options_, selection_, script_globs_, command_, output).run();
}

}  // namespace stratrace::session
