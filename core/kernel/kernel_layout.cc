#include "kernel/kernel_layout.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <bpf/libbpf.h>

#include <algorithm>
#include <climits>
#include <map>
#include <mutex>
#include <optional>
#include <set>

#include "support/error.h"
#include "support/text.h"

namespace stratrace::kernel {
namespace {

constexpr char kSection[] = "typed/";
constexpr std::string_view kTracepoint = "btf_trace_";
#define PATH_OF(name, path) path,
constexpr std::string_view kFields[] = {KERNEL_FIELDS(PATH_OF)};
#undef PATH_OF

// Not members, because libbpf's sections are the whole process's, and its programs point to them for good.
btf* kernel_types;
std::map<std::string_view, uint32_t> type_ids;  // Of the tracepoints, and of the structures of kFields.

void index_types() {
  std::set<std::string_view> structures;
  for (const std::string_view field : kFields) structures.insert(field.substr(0, field.find('.')));
  for (uint32_t id = 1, end = btf__type_cnt(kernel_types); id < end; ++id) {
    const btf_type* type = btf__type_by_id(kernel_types, id);
    if (!btf_is_struct(type) && !btf_is_typedef(type)) continue;
    const std::string_view name = btf__name_by_offset(kernel_types, type->name_off);
    if (btf_is_struct(type) ? std::ranges::contains(structures, name) : name.starts_with(kTracepoint))
      type_ids.emplace(name, id);
  }
}

// In bits. The members of one that has no name count as its holder's.
std::optional<uint32_t> offset_in(uint32_t type_id, std::span<const std::string_view> path) {
  if (path.empty()) return 0;
  const btf_type* type = btf__type_by_id(kernel_types, btf__resolve_type(kernel_types, type_id));
  for (int index = 0; type != nullptr && btf_is_composite(type) && index < btf_vlen(type); ++index) {
    const btf_member& member = btf_members(type)[index];
    const std::string_view name = btf__name_by_offset(kernel_types, member.name_off);
    if (!name.empty() && name != path.front()) continue;
    if (const auto inner = offset_in(member.type, path.subspan(name.empty() ? 0 : 1)))
      return btf_member_bit_offset(type, index) + *inner;
  }
  return std::nullopt;
}

uint16_t offset_of(std::string_view field) {
  const std::vector<std::string_view> path = split(field, '.');
  const auto bits = offset_in(type_ids[path[0]], std::span(path).subspan(1));
  if (!bits) throw Error(fmt::format("the kernel has no {}; it must be Linux 5.15 or later", field));
  return *bits / 8;
}

// libbpf reads the kernel's BTF for itself unless a program has another for its target. So each is given a
// pretended one, which is taken back as it is loaded.
int pretend_target(bpf_program* program, long /*cookie*/) {
  return bpf_program__set_attach_target(program, INT_MAX, nullptr);
}

int name_tracepoint(bpf_program* program, bpf_prog_load_opts* options, long /*cookie*/) {
  const std::string_view name = bpf_program__section_name(program) + std::strlen(kSection);
  const auto found = type_ids.find(std::string(kTracepoint).append(name));
  if (found == type_ids.end()) return -ESRCH;
  options->attach_prog_fd = 0;
  options->attach_btf_id = found->second;
  return 0;
}

int attach_to_tracepoint(const bpf_program* program, long /*cookie*/, bpf_link** link) {
  *link = bpf_program__attach_trace(program);
  return *link == nullptr ? -errno : 0;
}

}  // namespace

KernelLayout::KernelLayout() {
  kernel_types = btf__load_vmlinux_btf();
  if (kernel_types == nullptr) throw Error("the kernel was built without BTF, which the BPF programs need");
  index_types();
  const libbpf_prog_handler_opts handler{sizeof handler, 0, pretend_target, name_tracepoint,
                                         attach_to_tracepoint};
  static std::once_flag once;
  std::call_once(once, libbpf_register_prog_handler, kSection, BPF_PROG_TYPE_TRACING, BPF_TRACE_RAW_TP,
                 &handler);
}

KernelLayout::~KernelLayout() {
  type_ids.clear();
  btf__free(kernel_types);
}

kernel_offsets KernelLayout::offsets() const {
#define FIND_OFFSET(name, path) offset_of(path),
  return {KERNEL_FIELDS(FIND_OFFSET)};
#undef FIND_OFFSET
}

}  // namespace stratrace::kernel
