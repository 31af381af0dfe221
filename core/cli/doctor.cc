// `stratrace doctor`: finds out what works by tracing a tiny program with each layer.
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <functional>

#include "cli/commands.h"
#include "session/session.h"
#include "stitch/stitcher.h"

namespace stratrace::cli {
namespace {

using session::Options;
using session::SyscallSource;
using wire::Layer;

// A layer whose functions should appear; if there is none, a wait should.
using Sought = std::optional<Layer>;

struct Check {
  const char* title;
  Sought layer;
  Options options;
};

class LayerFinder : public stitch::EventSink {
 public:
  explicit LayerFinder(Sought layer) : layer_(layer) {}
  void event(const stitch::Event& event) override {
    found |= event.function != nullptr ? event.function->layer == layer_
                                       : !layer_ && event.kernel_stack != nullptr;
  }

  bool found = false;

 private:
  Sought layer_;
};

// Empty if the layer works; otherwise the cause and the cure.
std::string diagnose(const Check& check, bool stop_when_found = false) {
  try {
    LayerFinder finder(check.layer);
    stitch::Stitcher stitcher(finder);
    std::string first_note;
    const auto keep_first = [&](const std::string& line) {
      first_note = first_note.empty() ? line : first_note;
    };
    session::Output output{stitcher, recording::kMaxColumnSize, stop_when_found, [&] { stitcher.finish(); },
                           keep_first};
    output.flushed = [&](uint64_t /*time*/, bool /*asked*/) {
      if (stop_when_found && finder.found) throw OutputClosed();
    };
    const int status = session::Session(check.options).run(output);
    if (status != 0) return fmt::format("{} failed when it was traced", check.options.command.front());
    if (finder.found) return {};
    return first_note.empty() ? "no event arrived" : first_note;
  } catch (const Error& error) {
    return error.what();
  }
}

Check script_check(const char* title, Layer layer, std::vector<std::string> command) {
  return {
      title,
      layer,
      {.command = std::move(command), .native_layer = false, .syscall_layer = false, .kernel_layer = false}};
}

Check shell_check(const char* title, Sought layer, SyscallSource source = SyscallSource::best) {
  return {title,
          layer,
          {.command = {"/bin/sh", "-c", "cd /; /bin/true; :"},
           .script_layer = false,
           .native_layer = layer == Layer::native,
           .syscall_layer = layer == Layer::syscall || layer == Layer::kernel,
           .kernel_layer = !layer || layer == Layer::kernel,
           .kernel_depth = layer == Layer::kernel ? 1U : 0U,
           .syscall_source = source}};
}

// Yama may let anyone ptrace their own descendants, so this is tried on an orphan.
std::string diagnose_attaching() {
  // NOLINTNEXTLINE(bugprone-command-processor): the command is fixed.
  const std::unique_ptr<FILE, int (*)(FILE*)> shell(popen("sleep 20 >/dev/null 2>&1 & echo $!", "re"),
                                                    pclose);
  char line[32] = {};
  const pid_t pid = shell && std::fgets(line, sizeof line, shell.get()) != nullptr ? std::atoi(line) : 0;
  if (pid <= 0) return "no process could be started";
  std::string trouble =
      diagnose({"", Layer::native, {.pids = {pid}, .syscall_layer = false, .kernel_layer = false}}, true);
  kill(pid, SIGKILL);
  return trouble;
}

}  // namespace

int doctor() {
  // A session takes the standard streams away from the tracer.
  const File out = File::duplicate(STDOUT_FILENO, "stdout");
  const Check checks[] = {
      script_check("script: perl", Layer::perl, {"perl", "-e", "sub f {} f()"}),
      script_check("script: python3", Layer::python, {"python3", "-c", "(lambda: 0)()"}),
      script_check("script: ruby", Layer::ruby, {"ruby", "--disable-gems", "-e", "def f; end; f"}),
      shell_check("native", Layer::native),
      shell_check("syscall: inline", Layer::syscall, SyscallSource::in_process),
      shell_check("syscall: kernel", Layer::syscall, SyscallSource::kernel),
      shell_check("kernel: waits", std::nullopt),
      shell_check("kernel: functions", Layer::kernel, SyscallSource::kernel),
  };
  bool any_works = false;
  const auto report = [&](std::string_view title, const std::string& trouble) {
    any_works |= trouble.empty();
    out.write(fmt::format("{:17} {}\n", title, trouble.empty() ? "works" : "no: " + trouble));
  };
  for (const Check& check : checks) report(check.title, diagnose(check));
  report("attaching", diagnose_attaching());
  return any_works ? 0 : 1;
}

}  // namespace stratrace::cli
