// The proc provider. It is made of system calls and the tree's own bookkeeping, so most of it needs no root.
#include <sys/syscall.h>
#include <sys/wait.h>

#include <algorithm>

#include "providers/dispatcher.h"
#include "recording/block.h"
#include "syscalls/captures.h"

namespace stratrace::providers {
namespace {

using stitch::EventType;
using wire::Kind;
using enum d::ArgumentType;

struct Row {
  const char* name;
  std::vector<d::ArgumentType> arguments;
};

const Row kProbes[] = {{"create", {process}},
                       {"exec", {string}},
                       {"exec-failure", {int32}},
                       {"exec-success", {}},
                       {"exit", {int32}},
                       {"lwp-create", {thread, process}},
                       {"lwp-exit", {}},
                       {"lwp-start", {}},
                       {"signal-handle", {int32}},
                       {"signal-send", {thread, process, int32}},
                       {"start", {}}};

std::vector<const Row*> rows_for(const d::Description& description) {
  std::vector<const Row*> rows;
  for (const Row& row : kProbes) {
    if (!description.names_process() && description.matches({"proc", "", "", row.name})) rows.push_back(&row);
  }
  return rows;
}

class Proc : public Provider {
  [[nodiscard]] bool claims(const d::Description& description) const override {
    return !rows_for(description).empty();
  }

  Match match(const d::Description& description, Subject& /*subject*/) override {
    Match found;
    for (const Row* row : rows_for(description)) found.probes.push_back({"proc", "", "", row->name});
    return found;
  }

  [[nodiscard]] d::ArgumentType argument_type(const d::Description& description,
                                              size_t index) const override {
    const std::vector<const Row*> rows = rows_for(description);
    return rows.size() == 1 && index < rows[0]->arguments.size() ? rows[0]->arguments[index] : int64;
  }

  void prepare(const Request& request, session::Options& options) override {
    options.syscall_layer = true;
    if (request.wants_stack()) {
      options.captures.stacks.syscalls.insert({SYS_execve, SYS_execveat, SYS_clone, SYS_clone3, SYS_fork,
                                               SYS_vfork, SYS_kill, SYS_tgkill, SYS_exit, SYS_exit_group});
    }
    const auto is_path = [](const wire::CopyRule& copy) {
      return copy.address == wire::Operand{wire::Operand::Base::argument};
    };
    if (request.description.name != "exec" || !std::ranges::all_of(request.demands.copies, is_path))
      request.refuse_copies("the only string that proc has is the path of exec");
    for (const Row* row : rows_for(request.description)) {
      const std::string_view name = row->name;
      options.kernel_layer |= name == "signal-handle";
      options.captures.stacks.at_marks |= name == "signal-handle" && request.wants_stack();
      if (name == "signal-handle") request.refuse_arguments(1, "only the signal's number is");
    }
  }

  void start() override {
    for (const Row& row : kProbes) enablings_[row.name] = enablings_of({"proc", "", "", row.name});
  }

  void fire(std::string_view name, d::Firing firing, std::initializer_list<uint64_t> arguments = {}) {
    firing.arguments = arguments;
    firing.depth += firing.is_frame ? 1 : 0;
    firing.is_frame = false;
    Provider::fire(enablings_[name], firing);
  }

  void event(const stitch::Event& event, d::Firing& firing) override {
    if (event.type == EventType::exec) return fire("exec-success", firing);
    if (event.type == EventType::kernel_mark && event.mark == wire::Mark::signal && !event.arguments.empty())
      return fire("signal-handle", firing, {event.arguments[0]});
    if (!firing.is_frame || event.function->layer != stitch::Layer::syscall) return;
    if (event.type == EventType::entry) return enter(event, firing);
    const int error = firing.thread->error_number;
    const uint64_t child = error == 0 ? event.value.value_or(0) : 0;
    switch (event.function->number) {
      case SYS_execve:
      case SYS_execveat:
        if (error != 0) fire("exec-failure", firing, {static_cast<uint64_t>(error)});
        break;
      case SYS_clone:
      case SYS_clone3:
      case SYS_fork:
      case SYS_vfork:
        if (child != 0)
          fire("lwp-create", firing, {child, makes_thread_.erase(event.tid) != 0 ? event.pid : child});
        break;
      default:
        if (const auto sent = signals_.extract(event.tid); sent && error == 0)
          fire("signal-send", firing, {sent.mapped()[0], sent.mapped()[1], sent.mapped()[2]});
    }
  }

  void enter(const stitch::Event& event, d::Firing& firing) {
    const auto argument = [&](size_t index) {
      return index < event.arguments.size() ? event.arguments[index] : 0;
    };
    const uint32_t number = event.function->number;
    if (number == SYS_exit_group) reasons_[event.pid] = CLD_EXITED;
    if ((number == SYS_exit || number == SYS_exit_group) && !dispatcher_->sees_exits_in_order()) {
      end_thread(firing, number == SYS_exit_group);
      announced_.insert(event.tid);
    }
    if (number == SYS_clone || number == SYS_clone3) makes_thread_.insert(event.tid);
    if (number == SYS_kill && argument(1) != 0) signals_[event.tid] = {argument(0), argument(0), argument(1)};
    if (number == SYS_tgkill && argument(2) != 0)
      signals_[event.tid] = {argument(1), argument(0), argument(2)};
    if (number != SYS_execve && number != SYS_execveat) return;
    const size_t index = number == SYS_execve ? 0 : 1;
    const auto path = syscalls::find_capture(event.captures, index);
    const bool readable = path && path->readable;
    const d::Snapshot snapshot{argument(index), readable ? path->bytes : "",
                               readable ? d::Snapshot::Next::nul : d::Snapshot::Next::unreadable};
    firing.snapshots = {&snapshot, 1};
    fire("exec", firing, {snapshot.address});
  }

  void record(const recording::Record& record, d::Firing& firing) override {
    const uint32_t pid = firing.thread->process->pid;
    if (record.kind == Kind::fork) makes_thread_.erase(firing.thread->tid);
    if (record.kind == Kind::mark && record.id == wire::id(wire::Mark::exit)) {
      const auto status = static_cast<int>(record.word(0));
      reasons_[pid] = WIFEXITED(status) ? CLD_EXITED : WCOREDUMP(status) ? CLD_DUMPED : CLD_KILLED;
    }
    if (record.kind == Kind::thread_start) {
      const std::optional<d::Firing> parent = dispatcher_->firing_at_fork(record.word(2));
      if (parent) fire("create", *parent, {pid});
      if (parent) fire("start", firing);
      if (parent || firing.thread->tid != pid) fire("lwp-start", firing);
    }
    if (record.kind != Kind::thread_end) return;
    const bool is_last = dispatcher_->thread_count(pid) == 1;
    end_thread(firing, is_last);
    announced_.erase(firing.thread->tid);
    if (is_last) exited_.erase(pid);
  }

  void end_thread(const d::Firing& firing, bool ends_process) {
    const uint32_t pid = firing.thread->process->pid;
    if (!announced_.contains(firing.thread->tid)) fire("lwp-exit", firing);
    if (!ends_process || !exited_.insert(pid).second) return;
    // Without the kernel layer, a process that did not call exit_group() can only have been killed.
    const auto reason = reasons_.extract(pid);
    fire("exit", firing, {reason ? reason.mapped() : uint64_t{CLD_KILLED}});
  }

  std::map<std::string_view, d::Enablings> enablings_;
  std::map<uint32_t, uint64_t> reasons_;  // By pid.
  std::set<uint32_t> announced_;          // The threads whose lwp-exit has fired ahead of their end,
  std::set<uint32_t> exited_;             // and likewise the processes.
  std::set<uint32_t> makes_thread_;       // Those in a clone that has not proved a fork.
  std::map<uint32_t, std::array<uint64_t, 3>> signals_;  // What each thread is sending.
};

}  // namespace

std::unique_ptr<Provider> proc_provider() { return std::make_unique<Proc>(); }

}  // namespace stratrace::providers
