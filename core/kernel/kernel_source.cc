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
  throw Error(fmt::format("the kernel refused the BPF programs ({}); they need Linux 5.12 or later, built with BTF",
                          std::strerror(error)));
}

}  // namespace

void KernelSource::Destroyer::operator()(tracepoints_bpf* programs) const { tracepoints_bpf::destroy(programs); }

KernelSource::KernelSource(uint64_t cookie, std::span<const syscall_rule> rules) {
  if (std::getenv("STRATRACE_DEBUG_BPF") == nullptr) libbpf_set_print(nullptr);
  programs_.reset(tracepoints_bpf::open());
  if (!programs_) refused(errno);
  programs_->rodata->cookie = cookie;
  std::copy(rules.begin(), rules.end(), programs_->rodata->rules);
  if (tracepoints_bpf::load(programs_.get()) != 0 || tracepoints_bpf::attach(programs_.get()) != 0) refused(errno);

  // The kernel maps the data twice over, so that no event wraps.
  const int events = bpf_map__fd(programs_->maps.events);
  consumer_ = SharedMapping(events, 0, wire::kPageSize, PROT_READ | PROT_WRITE);
  producer_ = SharedMapping(events, wire::kPageSize, wire::kPageSize + size_t{2} * KERNEL_BUFFER_SIZE, PROT_READ);
  data_ = producer_.as<char>() + wire::kPageSize;
  pressure_ = SharedMapping(pressure_descriptor(), 0, wire::kPageSize, PROT_READ | PROT_WRITE);
}

KernelSource::~KernelSource() = default;

void KernelSource::follow(int pidfd) {
  traced_task first{};
  first.task = FIRST_TASK;
  if (bpf_map_update_elem(bpf_map__fd(programs_->maps.tasks), &pidfd, &first, BPF_NOEXIST) != 0) refused(errno);
}

void KernelSource::detach() { tracepoints_bpf::detach(programs_.get()); }

int KernelSource::pressure_descriptor() const { return bpf_map__fd(programs_->maps.pressure); }

}  // namespace stratrace::kernel
