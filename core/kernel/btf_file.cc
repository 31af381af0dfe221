#include "kernel/btf_file.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <array>
#include <bitset>

#include "support/error.h"

namespace stratrace::kernel {
namespace {

// The size of what follows a type's header, by its kind. A switch would be mispredicted for most types.
struct Tail {
  uint8_t fixed;
  uint8_t each;
};
constexpr auto kTails = [] {
  std::array<Tail, BTF_KIND_ENUM64 + 1> tails{};
  tails[BTF_KIND_INT].fixed = sizeof(uint32_t);
  tails[BTF_KIND_ARRAY].fixed = sizeof(struct btf_array);
  tails[BTF_KIND_VAR].fixed = sizeof(struct btf_var);
  tails[BTF_KIND_DECL_TAG].fixed = sizeof(struct btf_decl_tag);
  tails[BTF_KIND_STRUCT].each = tails[BTF_KIND_UNION].each = sizeof(btf_member);
  tails[BTF_KIND_ENUM].each = sizeof(struct btf_enum);
  tails[BTF_KIND_ENUM64].each = sizeof(struct btf_enum64);
  tails[BTF_KIND_FUNC_PROTO].each = sizeof(btf_param);
  tails[BTF_KIND_DATASEC].each = sizeof(btf_var_secinfo);
  return tails;
}();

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
  for (uint32_t at = 0; at < header.type_len;) {
    const auto* next = reinterpret_cast<const btf_type*>(types_ + at);
    __builtin_prefetch(types_ + at + 1024);
    offsets_.push_back(at);
    if (btf_is_struct(next) || btf_is_typedef(next)) named_.emplace_back(offsets_.size(), next->name_off);
    if (btf_kind(next) >= kTails.size()) throw Error("the kernel's BTF is newer than this Stratrace");
    at += sizeof *next + kTails[btf_kind(next)].fixed + kTails[btf_kind(next)].each * btf_vlen(next);
  }
}

const btf_type* BtfFile::type(uint32_t id) const {
  return id == 0 ? nullptr : reinterpret_cast<const btf_type*>(types_ + offsets_[id - 1]);
}

void BtfFile::find(std::map<std::string_view, uint32_t>& ids) const {
  // Nearly all names are told from these by how they start.
  std::bitset<1 << 16> starts;
  const auto start_of = [](const char* name) { return uint8_t(name[0]) << 8 | uint8_t(name[1]); };
  for (const auto& [name, id] : ids) starts.set(start_of(name.data()));
  for (const auto& [id, name_offset] : named_) {
    const char* name = names_ + name_offset;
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
