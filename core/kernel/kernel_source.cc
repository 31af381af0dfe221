#include "kernel/kernel_source.h"

#include <bpf/bpf.h>
#include <linux/perf_event.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <optional>

#include "support/error.h"
#include "tracepoints.skel.h"
#include "wire/arena.h"

namespace stratrace::kernel {
namespace {

// Runs a program that is attached to nothing, and returns what it does.
std::optional<uint32_t> run(const bpf_program* program, uint64_t argument) {
  bpf_test_run_opts options{};
  options.sz = sizeof options;
  options.ctx_in = &argument;
  options.ctx_size_in = sizeof argument;
  return bpf_prog_test_run_opts(bpf_program__fd(program), &options) == 0 ? std::optional(options.retval)
                                                                         : std::nullopt;
}

std::shared_ptr<void> set_uprobe(const bpf_program* program, int pid, const File& module, uint64_t offset,
                                 uint32_t cookie, uint64_t semaphore_offset) {
  bpf_uprobe_opts options{};
  options.sz = sizeof options;
  options.bpf_cookie = cookie;
  options.ref_ctr_offset = semaphore_offset;
  const std::string path = fmt::format("/proc/self/fd/{}", module.descriptor());
  // To libbpf, 0 is the tracer and -1 is every process.
  bpf_link* link =
      pid <= 0 ? nullptr : bpf_program__attach_uprobe_opts(program, pid, path.c_str(), offset, &options);
  return link == nullptr ? nullptr : std::shared_ptr<bpf_link>(link, bpf_link__destroy);
}

}  // namespace

KernelSource::KernelSource(uint64_t cookie, std::span<const syscall_rule> rules, const Wanted& wanted)
    : wanted_(wanted), programs_(cookie, rules, wanted) {
  if (wanted.waits) watch_major_faults(programs_.on_major_fault());
  if (wanted.running_threads) namespace_level_ = run(programs_->progs.own_namespace_level, 0).value_or(0);
  consumer_ = Mapping(bpf_map__fd(programs_->maps.events), 0, wire::kPageSize, PROT_READ | PROT_WRITE);
  map_events(kFirstPart);
  pressure_ = Mapping(pressure_descriptor(), 0, wire::kPageSize, PROT_READ | PROT_WRITE);
}

// The kernel offers the data twice over, so that no event wraps.
void KernelSource::map_events(size_t size) {
  producer_ = Mapping(bpf_map__fd(programs_->maps.events), wire::kPageSize,
                      wire::kPageSize + size + KERNEL_LONGEST_EVENT, PROT_READ);
  data_ = producer_.as<char>() + wire::kPageSize;
  mapped_size_ = size;
}

// A counter on each processor, for which the program picks out the traced tasks. One that followed the tasks
// themselves would cost a grace period to start.
void KernelSource::watch_major_faults(const bpf_program* program) {
  perf_event_attr faults{};
  faults.type = PERF_TYPE_SOFTWARE;
  faults.size = sizeof faults;
  faults.config = PERF_COUNT_SW_PAGE_FAULTS_MAJ;
  faults.sample_period = 1;
  faults.disabled = 1;
  for (int processor = 0; processor < libbpf_num_possible_cpus(); ++processor) {
    File counter(
        static_cast<int>(syscall(SYS_perf_event_open, &faults, -1, processor, -1, PERF_FLAG_FD_CLOEXEC)));
    bpf_link* link = counter ? bpf_program__attach_perf_event(program, counter.descriptor()) : nullptr;
    if (link == nullptr) continue;  // The processor is offline, or perf is forbidden.
    counter.release();
    fault_counters_.push_back(std::shared_ptr<bpf_link>(link, bpf_link__destroy));
  }
}

void KernelSource::follow(int pidfd) {
  traced_task first{};
  first.task = FIRST_TASK;
  if (bpf_map_update_elem(bpf_map__fd(programs_->maps.tasks), &pidfd, &first, BPF_NOEXIST) != 0)
    refused(errno);
}

void KernelSource::follow_running(int pidfd, uint32_t task) {
  traced_task state{};
  state.task = task;
  state.namespace_level = 1 + namespace_level_;
  bpf_map_update_elem(bpf_map__fd(programs_->maps.tasks), &pidfd, &state, BPF_NOEXIST);
}

void KernelSource::sample(int tid) {
  for (const uint64_t interval : wanted_.sample_intervals) {
    perf_event_attr clock{};
    clock.type = PERF_TYPE_SOFTWARE;
    clock.size = sizeof clock;
    clock.config = PERF_COUNT_SW_TASK_CLOCK;
    clock.sample_period = interval;
    clock.inherit = 1;
    File timer(static_cast<int>(syscall(SYS_perf_event_open, &clock, tid, -1, -1, PERF_FLAG_FD_CLOEXEC)));
    if (!timer && errno == ESRCH) return;
    checked(timer.descriptor(), fmt::format("sample thread {} with perf_event_open", tid));
    checked(ioctl(timer.descriptor(), PERF_EVENT_IOC_SET_BPF, bpf_program__fd(programs_->progs.on_sample)),
            "attach the sampling program");
    const std::scoped_lock lock(samplers_mutex_);
    samplers_.push_back(std::move(timer));
  }
}

void KernelSource::detach() {
  const std::scoped_lock lock(samplers_mutex_);
  samplers_.clear();
  programs_.detach();
  fault_counters_.clear();
}

traced_task KernelSource::state_of(int pidfd) const {
  traced_task state{};
  bpf_map_lookup_elem(bpf_map__fd(programs_->maps.tasks), &pidfd, &state);
  return state;
}

std::string KernelSource::name_of(uint64_t address) const {
  return run(programs_->progs.name_address, address) ? programs_->bss->symbol : fmt::format("{:#x}", address);
}

std::shared_ptr<void> KernelSource::attach_uprobe(int pid, const File& module, uint64_t offset,
                                                  uint32_t cookie) {
  return set_uprobe(programs_->progs.on_uprobe, pid, module, offset, cookie, 0);
}

std::shared_ptr<void> KernelSource::attach_usdt(int pid, const File& module, uint64_t offset,
                                                uint64_t semaphore_offset, const usdt_site& site) {
  const uint32_t cookie =
      usdt_cookies_.try_emplace(std::string(bytes_of(site)), usdt_cookies_.size()).first->second;
  if (!wanted_.usdt ||
      bpf_map_update_elem(bpf_map__fd(programs_->maps.usdt_sites), &cookie, &site, BPF_ANY) != 0)
    return nullptr;
  return set_uprobe(programs_->progs.on_usdt, pid, module, offset, cookie, semaphore_offset);
}

int KernelSource::pressure_descriptor() const { return bpf_map__fd(programs_->maps.pressure); }

}  // namespace stratrace::kernel
