#include "session/kernel_setup.h"

#include <thread>

#include "session/attacher.h"
#include "support/error.h"

namespace stratrace::session {

KernelSetup::KernelSetup(const Options& options, Control& control, const Launcher* launcher) {
  Notes& notes = control.goals.notes;
  const bool insisted = options.syscall_layer && options.syscall_source == SyscallSource::kernel;
  const probes::StacksWanted& stacks = options.captures.stacks;
  const bool samples = !stacks.sample_intervals.empty();
  const kernel::Wanted wanted{
      .syscalls = options.syscall_layer && options.syscall_source != SyscallSource::in_process,
      .waits = options.kernel_layer,
      .uprobes = !options.native_globs.empty(),
      .usdt = !options.captures.usdt.requests.empty(),
      .often_drained = options.kernel_depth != 0,
      .running_threads = launcher == nullptr,
      .processors = options.captures.context.cpu || options.captures.context.cpu_time,
      .sample_intervals = stacks.sample_intervals,
      .sample_stacks = stacks.at_samples,
      .mark_stacks = stacks.at_marks,
      .usdt_stacks = stacks.at_usdt};
  try {
    if (wanted.syscalls || wanted.waits || wanted.uprobes || wanted.usdt || wanted.processors || samples)
      load_programs(wanted, control, launcher);
  } catch (const Error& error) {
    programs_.reset();
    if (samples) throw Error(fmt::format("profile probes cannot fire: {}", error.what()));
    const char* what = !insisted      ? "the kernel layer"
                       : wanted.waits ? "system calls and the kernel layer"
                                      : "system calls";
    if (insisted || wanted.waits) notes.add(fmt::format("not traced: {}, because {}", what, error.what()));
  }
  try {
    if (programs_) kernel::restore_abandoned_tracefs();
    if (programs_ && options.kernel_depth != 0 && launcher != nullptr) {
      start_graph(options.kernel_depth, *launcher);
    } else if (programs_ && options.kernel_depth != 0) {
      if (!programs_->in_first_pid_namespace())
        throw Error("ftrace cannot name running threads from inside a pid namespace; trace from the host");
      graph_.emplace(threads_to_attach(options), options.kernel_depth);
    }
  } catch (const Error& error) {
    if (options.kernel_depth != 0) notes.add(fmt::format("kernel functions not traced: {}", error.what()));
  }

  if (programs_) control.settings.context.cpu = control.settings.context.cpu_time = false;
  if (wanted.syscalls && programs_) {
    syscall_source_ = "kernel";
  } else if (options.syscall_layer && !insisted) {
    syscall_source_ = "inline";
    control.settings.inline_syscalls = control.goals.inline_syscalls = true;
    notes.add(fmt::format(
        "not seen: {} generated code; as root, --syscalls kernel shows them",
        launcher != nullptr ? "the loader's first system calls, and those of" : "system calls made by"));
  }
}

void KernelSetup::load_programs(const kernel::Wanted& wanted, Control& control, const Launcher* launcher) {
  wire::Settings& settings = control.settings;
  // The name is random too, and no secret.
  const uint64_t cookie = std::hash<std::string_view>()(settings.rendezvous.name) | 1;
  programs_.emplace(cookie, settings.syscall_rules, wanted);
  if (launcher != nullptr) programs_->follow(launcher->pidfd());
  if (launcher != nullptr) programs_->sample(launcher->pid());
  settings.kernel_cookie = cookie;
  control.kernel_pressure = programs_->pressure_descriptor();
  control.uprobes.use(*programs_);
  if (wanted.waits && !programs_->sees_major_faults()) {
    control.goals.notes.add(
        "not seen: major page faults, because perf_event_open is not permitted; their waits still show");
  }
}

// ftrace knows tasks by their ids in the first pid namespace, which the kernel programs see at any system
// call.
void KernelSetup::start_graph(uint32_t depth, const Launcher& launcher) {
  launcher.nudge();
  for (int attempt = 0; attempt < 5000; ++attempt) {
    if (const uint32_t id = programs_->global_id(launcher.pidfd())) {
      graph_.emplace(std::vector{id}, depth);
      return;
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  throw Error("the program's process did not answer");
}

void KernelSetup::stop() {
  if (programs_) programs_->detach();
  graph_.reset();
}

}  // namespace stratrace::session
