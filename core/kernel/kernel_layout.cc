#include "kernel/kernel_layout.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>

#include <mutex>
#include <utility>

#include "kernel/btf_file.h"
#include "support/error.h"
#include "support/text.h"

namespace stratrace::kernel {
namespace {

constexpr std::string_view kSection = "typed/";
#define PATH_OF(name, path) path,
constexpr std::string_view kFields[] = {KERNEL_FIELDS(PATH_OF)};
#undef PATH_OF

// libbpf reads the kernel's BTF for itself unless a program has another for its target. So the id of each
// one's tracepoint passes for the descriptor of a target, until it is loaded.
int move_id_into_place(bpf_program* /*program*/, bpf_prog_load_opts* options, long /*cookie*/) {
  options->attach_btf_id = std::exchange(options->attach_prog_fd, 0);
  return 0;
}

int attach_to_tracepoint(const bpf_program* program, long /*cookie*/, bpf_link** link) {
  *link = bpf_program__attach_trace(program);
  return *link == nullptr ? -errno : 0;
}

Error lacks(std::string_view what) {
  return Error(fmt::format("the kernel has no {}; it must be Linux 5.15 or later", what));
}

}  // namespace

void allow_typed_sections() {
  const libbpf_prog_handler_opts handler{sizeof handler, 0, nullptr, move_id_into_place,
                                         attach_to_tracepoint};
  static std::once_flag once;
  std::call_once(once, libbpf_register_prog_handler, kSection.data(), BPF_PROG_TYPE_TRACING, BPF_TRACE_RAW_TP,
                 &handler);
}

kernel_offsets fit_to_kernel(std::initializer_list<bpf_object*> parts) {
  std::map<bpf_program*, std::string> tracepoints;
  std::map<std::string_view, uint32_t> ids;
  for (bpf_object* part : parts) {
    for (bpf_program* program = nullptr; (program = bpf_object__next_program(part, program)) != nullptr;) {
      const std::string_view section = bpf_program__section_name(program);
      if (section.starts_with(kSection))
        ids[tracepoints[program] = fmt::format("btf_trace_{}", section.substr(kSection.size()))];
    }
  }
  for (const std::string_view field : kFields) ids[field.substr(0, field.find('.'))];
  const BtfFile types;
  types.find(ids);

  for (const auto& [program, tracepoint] : tracepoints) {
    if (ids[tracepoint] == 0) throw lacks(tracepoint);
    bpf_program__set_attach_target(program, static_cast<int>(ids[tracepoint]), nullptr);
  }
  const auto offset_of = [&](std::string_view field) {
    const std::vector<std::string_view> path = split(field, '.');
    const auto bits = types.offset_in(ids[path[0]], std::span(path).subspan(1));
    if (!bits) throw lacks(field);
    return static_cast<uint16_t>(*bits / 8);
  };
#define FIND_OFFSET(name, path) offset_of(path),
  return {KERNEL_FIELDS(FIND_OFFSET)};
#undef FIND_OFFSET
}

}  // namespace stratrace::kernel
