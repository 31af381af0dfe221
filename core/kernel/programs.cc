#include "kernel/programs.h"

#include <bpf/bpf.h>

#include <algorithm>
#include <future>

#include "kernel/kernel_layout.h"
#include "support/error.h"
#include "support/file.h"
#include "support/thread.h"
#include "tracepoints.skel.h"

namespace stratrace::kernel {
namespace {

// Passes on what either throws.
void side_by_side(auto here, auto there) {
  std::packaged_task<void()> task(there);
  std::future<void> done = task.get_future();
  const std::jthread thread = start_beside(std::move(task));
  here();
  done.get();
}

void want(bpf_program* program, bool wanted = true) { bpf_program__set_autoload(program, wanted); }

void load_and_attach(tracepoints_bpf* part, const tracepoints_bpf* maps) {
  using Maps = decltype(tracepoints_bpf::maps);
  for (const auto shared : {&Maps::tasks, &Maps::events, &Maps::pressure, &Maps::data}) {
    if (bpf_map__reuse_fd(part->maps.*shared, bpf_map__fd(maps->maps.*shared)) != 0) refused(errno);
  }
  if (tracepoints_bpf::load(part) != 0 || tracepoints_bpf::attach(part) != 0) refused(errno);
}

}  // namespace

void refused(int error) {
  if (error == EPERM) throw Error("BPF is not permitted; run as root, or with CAP_BPF and CAP_PERFMON");
  throw Error(
      fmt::format("the kernel refused the BPF programs ({}); they need Linux 5.15 or later, built with BTF",
                  std::strerror(error)));
}

void Programs::Destroyer::operator()(tracepoints_bpf* part) const { tracepoints_bpf::destroy(part); }

// As yet with no programs, and none of the maps that only some need.
Programs::Part Programs::open_part() {
  Part part(tracepoints_bpf::open());
  if (!part) refused(errno);
  for (bpf_program* program = nullptr; (program = bpf_object__next_program(part->obj, program)) != nullptr;)
    want(program, false);
  for (bpf_map* map : {part->maps.syscall_workplaces, part->maps.usdt_sites, part->maps.usdt_hits})
    bpf_map__set_autocreate(map, false);
  return part;
}

Programs::Programs(uint64_t cookie, std::span<const syscall_rule> rules, const Wanted& wanted) {
  if (std::getenv("STRATRACE_DEBUG_BPF") == nullptr) libbpf_set_print(nullptr);
  // Reading the kernel's types takes time, which an ordinary user is spared. Any queue needs CAP_BPF.
  if (!File(bpf_map_create(BPF_MAP_TYPE_QUEUE, nullptr, 0, 1, 1, nullptr))) refused(errno);
  allow_typed_sections();
  const Part maps = open_part();
  side_by_side(
      [&] {
        second_ = open_part();
        first_ = open_part();
        first_->rodata->offsets = fit_to_kernel({second_->obj, first_->obj});
      },
      [&] {
        if (bpf_object__load(maps->obj) != 0) refused(errno);
      });

  auto& constants = *first_->rodata;
  constants.cookie = cookie;
  constants.pressure_level = wanted.often_drained ? 16 << 10 : KERNEL_BUFFER_SIZE / 2;
  constants.any_stacks = std::ranges::any_of(rules, &syscall_rule::copy_stack) ? 1 : 0;
  constants.reports_waits = wanted.waits ? 1 : 0;
  constants.reports_processors = wanted.processors ? 1 : 0;
  constants.sample_stacks = wanted.sample_stacks ? 1 : 0;
  constants.usdt_stacks = wanted.usdt_stacks ? 1 : 0;
  constants.mark_stacks = wanted.mark_stacks ? 1 : 0;
  constants.running_threads = wanted.running_threads ? 1 : 0;
  std::ranges::copy(rules, constants.rules);
  *second_->rodata = constants;
  choose(wanted, constants.any_stacks != 0);
  side_by_side([&] { load_and_attach(first_.get(), maps.get()); },
               [&] { load_and_attach(second_.get(), maps.get()); });
}

void Programs::choose(const Wanted& wanted, bool any_stacks) {
  const bool full = any_stacks || wanted.mark_stacks || wanted.running_threads || wanted.processors;
  want(full ? second_->progs.on_syscall_entry_full : second_->progs.on_syscall_entry, wanted.syscalls);
  want(second_->progs.on_syscall_return, wanted.syscalls);
  bpf_map__set_autocreate(second_->maps.syscall_workplaces, wanted.syscalls);
  want(full ? second_->progs.on_signal_full : second_->progs.on_signal, wanted.waits);

  const auto& all = first_->progs;
  for (bpf_program* program :
       {full ? all.on_announce_full : all.on_announce, all.on_fork, all.on_exec, all.on_exit})
    want(program);
  bpf_program* on_major_fault = full ? all.on_major_fault_full : all.on_major_fault;
  on_major_fault_ = on_major_fault;
  for (bpf_program* program : {on_major_fault, all.on_signal_sent}) want(program, wanted.waits);
  want(full ? all.on_switch_full : all.on_switch, wanted.waits || wanted.processors);
  want(all.on_sample, !wanted.sample_intervals.empty());
  want(all.on_uprobe, wanted.uprobes);
  want(all.on_usdt, wanted.usdt);
  for (bpf_map* map : {first_->maps.usdt_sites, first_->maps.usdt_hits})
    bpf_map__set_autocreate(map, wanted.usdt);
  want(all.name_address, wanted.waits || !wanted.sample_intervals.empty());
  want(all.own_namespace_level, wanted.running_threads);
  for (bpf_program* program : {all.name_address, all.own_namespace_level})
    bpf_program__set_autoattach(program, false);
}

void Programs::detach() const {
  for (tracepoints_bpf* part : {second_.get(), first_.get()}) tracepoints_bpf::detach(part);
}

}  // namespace stratrace::kernel
