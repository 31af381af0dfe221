#include "kernel/kernel_source.h"

#include <bpf/bpf.h>
#include <sys/mman.h>

#include <algorithm>

#include "support/error.h"
#include "tracepoints.skel.h"
#include "wire/arena.h"

namespace stratrace::kernel {
namespace {

[[noreturn]] void refused(int error) {
  if (error == EPERM || error == EACCES) {
    throw Error("BPF is not permitted; run as root, or with CAP_BPF and CAP_PERFMON");
  }
  throw Error(
      fmt::format("the kernel refused the BPF programs ({}); they need Linux 5.12 or later, built with BTF",
                  std::strerror(error)));
}

}  // namespace

void KernelSource::Destroyer::operator()(tracepoints_bpf* programs) const {
  tracepoints_bpf::destroy(programs);
}

KernelSource::KernelSource(uint64_t cookie, std::span<const syscall_rule> rules, Wanted wanted) {
  if (std::getenv("STRATRACE_DEBUG_BPF") == nullptr) libbpf_set_print(nullptr);
  programs_.reset(tracepoints_bpf::open());
  if (!programs_) refused(errno);
  programs_->rodata->cookie = cookie;
  programs_->rodata->report_syscalls = wanted.syscalls ? 1 : 0;
  bpf_program__set_autoload(programs_->progs.on_syscall_return, wanted.syscalls);
  bpf_program__set_autoload(
      programs_->progs.on_uprobe,
      wanted.uprobes &&
          libbpf_probe_bpf_helper(BPF_PROG_TYPE_KPROBE, BPF_FUNC_get_attach_cookie, nullptr) == 1);
  std::copy(rules.begin(), rules.end(), programs_->rodata->rules);
  if (tracepoints_bpf::load(programs_.get()) != 0 || tracepoints_bpf::attach(programs_.get()) != 0)
    refused(errno);

  // The kernel maps the data twice over, so that no event wraps.
  const int events = bpf_map__fd(programs_->maps.events);
  consumer_ = SharedMapping(events, 0, wire::kPageSize, PROT_READ | PROT_WRITE);
  producer_ =
      SharedMapping(events, wire::kPageSize, wire::kPageSize + size_t{2} * KERNEL_BUFFER_SIZE, PROT_READ);
  data_ = producer_.as<char>() + wire::kPageSize;
  pressure_ = SharedMapping(pressure_descriptor(), 0, wire::kPageSize, PROT_READ | PROT_WRITE);
}

KernelSource::~KernelSource() = default;

void KernelSource::follow(int pidfd) {
  traced_task first{};
  first.task = FIRST_TASK;
  if (bpf_map_update_elem(bpf_map__fd(programs_->maps.tasks), &pidfd, &first, BPF_NOEXIST) != 0)
    refused(errno);
}

void KernelSource::detach() { tracepoints_bpf::detach(programs_.get()); }

std::shared_ptr<void> KernelSource::attach_uprobe(int pid, const File& module, uint64_t offset,
                                                  uint32_t cookie) {
  bpf_uprobe_opts options{};
  options.sz = sizeof options;
  options.bpf_cookie = cookie;
  const std::string path = fmt::format("/proc/self/fd/{}", module.descriptor());
  // To libbpf, 0 is the tracer and -1 is every process.
  bpf_link* link = pid <= 0 ? nullptr
                            : bpf_program__attach_uprobe_opts(programs_->progs.on_uprobe, pid, path.c_str(),
                                                              offset, &options);
  return link == nullptr ? nullptr : std::shared_ptr<bpf_link>(link, bpf_link__destroy);
}

int KernelSource::pressure_descriptor() const { return bpf_map__fd(programs_->maps.pressure); }

}  // namespace stratrace::kernel
