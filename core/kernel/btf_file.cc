#include "kernel/btf_file.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <bitset>

#include "support/error.h"

namespace stratrace::kernel {
namespace {

// Of what follows a type's header.
size_t tail_size(const btf_type* type) {
  const size_t count = btf_vlen(type);
  switch (btf_kind(type)) {
    case BTF_KIND_INT: return sizeof(uint32_t);
    case BTF_KIND_ARRAY: return sizeof(struct btf_array);
    case BTF_KIND_STRUCT:
    case BTF_KIND_UNION: return count * sizeof(btf_member);
    case BTF_KIND_ENUM: return count * sizeof(struct btf_enum);
    case BTF_KIND_FUNC_PROTO: return count * sizeof(btf_param);
    case BTF_KIND_VAR: return sizeof(struct btf_var);
    case BTF_KIND_DATASEC: return count * sizeof(btf_var_secinfo);
    case BTF_KIND_DECL_TAG: return sizeof(struct btf_decl_tag);
    case BTF_KIND_ENUM64: return count * sizeof(struct btf_enum64);
    default:
      if (btf_kind(type) > BTF_KIND_ENUM64) throw Error("the kernel's BTF is newer than this Stratrace");
      return 0;
  }
}

}  // namespace

BtfFile::BtfFile() {
  const File file(open("/sys/kernel/btf/vmlinux", O_RDONLY | O_CLOEXEC), "the kernel's BTF");
  struct stat status{};
  if (fstat(file.descriptor(), &status) != 0)
    throw Error("the kernel was built without BTF, which the BPF programs need");
  const auto size = static_cast<size_t>(status.st_size);
  try {
    bytes_ = Mapping(file.descriptor(), 0, size, PROT_READ, MAP_PRIVATE);
  } catch (const Error&) {  // Before Linux 6.16.
    bytes_ = Mapping(-1, 0, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_POPULATE);
    file.read({bytes_.as<char>(), size});
  }

  const auto& header = *bytes_.as<const btf_header>();
  names_ = bytes_.as<char>() + header.hdr_len + header.str_off;
  types_ = bytes_.as<char>() + header.hdr_len + header.type_off;
  offsets_.reserve(header.type_len / 16);
  for (uint32_t at = 0; at < header.type_len; at += sizeof(btf_type) + tail_size(type(offsets_.size())))
    offsets_.push_back(at);
}

const btf_type* BtfFile::type(uint32_t id) const {
  return id == 0 ? nullptr : reinterpret_cast<const btf_type*>(types_ + offsets_[id - 1]);
}

void BtfFile::find(std::map<std::string_view, uint32_t>& ids) const {
  // Nearly all names are told from these by how they start.
  std::bitset<1 << 16> starts;
  const auto start_of = [](const char* name) { return uint8_t(name[0]) << 8 | uint8_t(name[1]); };
  for (const auto& [name, id] : ids) starts.set(start_of(name.data()));
  for (uint32_t id = 1; id <= offsets_.size(); ++id) {
    const btf_type* candidate = type(id);
    if (!btf_is_struct(candidate) && !btf_is_typedef(candidate)) continue;
    const char* name = names_ + candidate->name_off;
    const auto found = starts[start_of(name)] ? ids.find(name) : ids.end();
    if (found != ids.end() && found->second == 0) found->second = id;
  }
}

// The members of one that has no name count as its holder's.
std::optional<uint32_t> BtfFile::offset_in(uint32_t id, std::span<const std::string_view> path) const {
  if (path.empty()) return 0;
  const btf_type* holder = type(id);
  while (holder != nullptr && (btf_is_mod(holder) || btf_is_typedef(holder))) holder = type(holder->type);
  for (int index = 0; holder != nullptr && btf_is_composite(holder) && index < btf_vlen(holder); ++index) {
    const btf_member& member = btf_members(holder)[index];
    const std::string_view name = names_ + member.name_off;
    if (!name.empty() && name != path.front()) continue;
    if (const auto inner = offset_in(member.type, path.subspan(name.empty() ? 0 : 1)))
      return btf_member_bit_offset(holder, index) + *inner;
  }
  return std::nullopt;
}

}  // namespace stratrace::kernel
