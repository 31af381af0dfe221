#include "session/session.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <malloc.h>
#include <sys/resource.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <future>

#include "collect/collector.h"
#include "probes/stored_plan.h"
#include "session/attacher.h"
#include "session/collection.h"
#include "session/control_socket.h"
#include "session/event_loop.h"
#include "session/installation.h"
#include "session/kernel_setup.h"
#include "support/text.h"

namespace stratrace::session {
namespace {

using namespace std::chrono_literals;
using wire::Kind;

// The program's pipes must close when it closes them, so the tracer keeps none of what it inherited but
// stderr.
void drop_inherited_descriptors(int kept) {
  const File null(checked(open("/dev/null", O_RDWR | O_CLOEXEC), "open /dev/null"));
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
    const int descriptor = std::stoi(entry.path().filename());
    const bool inherited = (fcntl(descriptor, F_GETFD) & FD_CLOEXEC) == 0;
    if (inherited && descriptor != STDERR_FILENO && descriptor != kept) dup2(null.descriptor(), descriptor);
  }
}

// Reading the kernel's types and planning libc touch some 25 MB, and a page fault for every 4 KB of that is a
// fifth of the start-up.
void use_huge_pages() {
  constexpr size_t kHugePage = 2 << 20;
  constexpr int kRoom = 32 << 20;
  mallopt(M_ARENA_MAX, 1);
  mallopt(M_MMAP_THRESHOLD, kRoom);
  mallopt(M_TRIM_THRESHOLD, 2 * kRoom);
  const std::unique_ptr<char[]> room(new char[kRoom - kHugePage]);
  const uintptr_t start = (reinterpret_cast<uintptr_t>(room.get()) + kHugePage) & ~(kHugePage - 1);
  madvise(reinterpret_cast<void*>(start), kRoom - 2 * kHugePage, MADV_HUGEPAGE);
}

// For the tracer alone: the program has already been forked.
void prepare_tracer_process(const Options& options) {
  drop_inherited_descriptors(options.ready_descriptor);
  use_huge_pages();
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
      const std::optional<Command>& command, const Output& output)
      : options_(options),
        output_(output),
        control_{.goals = {selection, functions_, options.script_layer ? &adapters_ : nullptr, false, notes_,
                           !command, probes::built_in_plan()},
                 .agent = File::open_for_reading(agent_path())},
        listener_(listen_for_agents(control_.settings.rendezvous)),
        launcher_(command ? std::make_unique<Launcher>(*command, control_.settings.rendezvous) : nullptr),
        attacher_(command ? nullptr : std::make_unique<Attacher>(options, control_)),
        target_(command ? static_cast<Target&>(*launcher_) : *attacher_) {
    prepare_tracer_process(options);
    configure(script_globs);
  }

  int run() {
    const int no_status = options_.like_dtrace ? -1 : 0;
    // A script may run for hours, so its user is told now of a layer that it will not have.
    if (options_.like_dtrace) std::ranges::for_each(notes_.lines(), output_.say);
    if (output_.ready && !output_.ready(target_.pid())) return no_status;
    collect::Clock clock;
    control_.settings.use_tsc = clock.uses_tsc();
    recording::BlockEncoder encoder(output_.blocks, output_.column_size);
    write_plan(encoder, clock);
    collect::Collector collector(
        {arena_, kernel_->programs(), kernel_->graph(), clock, functions_, options_.no_strings}, encoder,
        notes_, launcher_ ? std::optional(target_.pid()) : std::nullopt,
        [&](uint32_t pid) { loop_.post([&, pid] { watch_process(collector, pid); }); });
    control_.on_module = [&](auto words, auto bytes) { collector.add_module(words, std::move(bytes)); };
    Collection collection(
        collector, encoder, arena_, output_, notes_,
        {.dismiss = [this] { dismiss(); },
         .add_notes = [this](const std::stop_token& abandoned) { note_on_main_thread(abandoned); },
         .finished = [this] { loop_.post([this] { end_tracing(); }); }});

    loop_.on_readable(listener_.descriptor(), [&] { return accept_agents(listener_); });
    loop_.on_readable(target_.pidfd(), [&] { return reap(collector, collection); });
    for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGQUIT}) {
      // One that the tracer was told to ignore, as by nohup, the program ignores too.
      if (std::signal(signal, SIG_IGN) == SIG_IGN && (launcher_ || signal == SIGHUP)) continue;
      loop_.on_signal(signal, [&, signal] { take_signal(collection, signal); });
    }
    if (output_.flushed) loop_.on_signal(SIGUSR1, [&] { collection.ask(); });
    if (launcher_) count_down(collection);

    target_.release();
    if (attacher_) start_attaching(collector, collection);
    loop_.run();
    if (attacher_) attacher_->join();
    target_.check_outcome();
    return wait_status_.value_or(no_status);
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
    settings.context = options_.captures.context;
    const std::vector<wire::CopyList> lists = probes::copy_lists(options_.captures.native);
    std::ranges::copy(lists, settings.copy_lists);
    settings.copies_at_returns = std::ranges::any_of(lists, &wire::CopyList::at_return);
    settings.usdt_stacks = options_.captures.stacks.at_usdt;
    settings.copy_stacks = options_.unwinds();
    for (const uint32_t number : options_.captures.stacks.syscalls)
      settings.syscall_rules[number].copy_stack = 1;
    settings.attached = attacher_ != nullptr;
    settings.drop_when_full = options_.drop_when_full.value_or(settings.attached);
    if (launcher_) control_.planners.start_guessing_runtime();
    kernel_.emplace(options_, control_, launcher_.get());
    if (!launcher_) return;
    // No sooner, since loading the kernel programs keeps two processors busy, and loading the program one.
    const Command& command = launcher_->command();
    control_.planners.start_guessing_program(command.path, std::string(base_name(command.arguments.front())));
  }

  void count_down(Collection& collection) {
    if (options_.duration)
      loop_.after(*options_.duration, [&] { collection.stop(launcher_ ? "--duration has passed" : ""); });
  }

  void start_attaching(collect::Collector& collector, Collection& collection) {
    const auto listen_at = [this](File listener) {
      if (!listener) return;
      loop_.post([this, listener = std::move(listener)] mutable {
        const int descriptor = listener.descriptor();
        loop_.on_readable(descriptor, [this, kept = std::move(listener)] { return accept_agents(kept); });
      });
    };
    attacher_->start(collector, kernel_->programs(),
                     {listen_at, output_.say, [&] { loop_.post([&] { count_down(collection); }); },
                      [&] { collection.stop(""); }, [this] { loop_.post([this] { loop_.stop(); }); }});
  }

  void write_plan(recording::BlockEncoder& encoder, const collect::Clock& clock) {
    std::string plan = fmt::format(
        "version={1}{0}script={2:d}{0}native={3:d}{0}syscalls={4}{0}kernel={5:d}{0}kernel-depth={6}", '\0',
        STRATRACE_VERSION, options_.script_layer, options_.native_layer, kernel_->syscall_source(),
        options_.kernel_layer && kernel_->programs() != nullptr,
        kernel_->graph() != nullptr ? options_.kernel_depth : 0);
    for (const auto& [key, values] : {std::pair("native-glob", &options_.native_globs),
                                      {"script-glob", &options_.script_globs},
                                      {"skip-glob", &options_.skip_globs},
                                      {"capture", &options_.captures.settings}}) {
      for (const std::string& value : *values) plan += fmt::format("{}{}={}", '\0', key, value);
    }
    if (options_.no_strings) plan += fmt::format("{}no-strings=1", '\0');
    // What does not fit in the record is then taken not to have been recorded.
    if (plan.size() > wire::kMaxBytes) plan.resize(plan.rfind('\0', wire::kMaxBytes));
    const uint64_t wall_clock = clock.wall_clock_at_start();
    encoder.put(Kind::plan, 0, 0, {&wall_clock, 1}, plan);
  }

  bool accept_agents(const File& listener) {
    while (true) {
      auto socket = std::make_shared<ControlSocket>(listener.descriptor(), control_);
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
    File pidfd = open_pidfd(static_cast<pid_t>(pid));
    if (!pidfd && errno == EMFILE) return loop_.after(10ms, [&, pid] { watch_process(collector, pid); });
    if (!pidfd) return collector.process_exited(pid);
    living_.insert(static_cast<pid_t>(pid));
    const int descriptor = pidfd.descriptor();
    loop_.on_readable(descriptor, [this, &collector, pid, kept = std::move(pidfd)] {
      collector.process_exited(pid);
      living_.erase(static_cast<pid_t>(pid));
      const std::scoped_lock lock(control_.mutex);
      control_.uprobes.forget(static_cast<pid_t>(pid));
      return false;
    });
  }

  bool reap(collect::Collector& collector, Collection& collection) {
    wait_status_ = target_.reap();
    collector.process_exited(target_.pid());
    if (!tracing_ && launcher_) loop_.stop();
    if (options_.like_dtrace) collection.stop("");
    // Its children had the signal too, or were told by it; those that linger have other plans.
    if (signalled_) loop_.after(1s, [&] { collection.stop("the program has ended; its children run on"); });
    return false;
  }

  void take_signal(Collection& collection, int signal) {
    signalled_ = true;
    if (attacher_ || options_.like_dtrace) {
      collection.stop("");
    } else if (wait_status_) {
      collection.stop("the tracer was signalled; the program's children run on");
    } else {
      launcher_->pass_on(signal);
    }
  }

  void end_tracing() {
    tracing_ = false;
    if (attacher_) return attacher_->finish(living_);
    if (wait_status_ || options_.like_dtrace) loop_.stop();
  }

  // These two run on the collector's thread.

  void dismiss() {
    if (attacher_) attacher_->expect_refusals();
    arena_.dismiss_agents();
    kernel_->stop();
  }

  // The main thread owns the selection.
  void note_on_main_thread(const std::stop_token& abandoned) {
    auto noted = std::make_shared<std::promise<void>>();
    loop_.post([this, noted] {
      target_.add_notes(notes_);
      const std::scoped_lock lock(control_.mutex);
      control_.planners.finish_guessing();
      control_.goals.selection.note_unmatched(notes_);
      noted->set_value();
    });
    for (const auto done = noted->get_future();
         !abandoned.stop_requested() && done.wait_for(10ms) != std::future_status::ready;) {
    }
  }

  const Options& options_;
  const Output& output_;
  Notes notes_;
  probes::FunctionTable functions_;
  probes::Adapters adapters_{adapter_folders()};
  Control control_;
  File listener_;
  std::unique_ptr<Launcher> launcher_;
  std::unique_ptr<Attacher> attacher_;
  Target& target_;
  collect::SharedArena arena_;
  std::optional<KernelSetup> kernel_;
  EventLoop loop_;

  std::set<pid_t> living_;
  std::optional<int> wait_status_;
  bool signalled_ = false;
  bool tracing_ = true;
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
  for (const std::string& glob : options.captures.stacks.script_globs) globs += '^' + glob + '\0';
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
      selection_(options_.native_layer, options_.native_globs, options_.captures),
      script_globs_(encode_script_globs(options_)) {
  if (options_.pids.empty()) command_.emplace(options_.command, options_.user);
  check_attachable(options_);
}

int Session::run(const Output& output) {
  return Run(options_, selection_, script_globs_, command_, output).run();
}

}  // namespace stratrace::session
