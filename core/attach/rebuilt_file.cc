// Rebuilding a library's file from a process's memory, for when it has been replaced and only root could
// still open it. Section headers are not loaded, so those that the tracer reads are worked out again.
#include <elf.h>

#include <algorithm>
#include <map>

#include "attach/modules.h"

namespace stratrace::attach {
namespace {

constexpr size_t kMaxSize = size_t{1} << 30;

class Rebuilder {
 public:
  Rebuilder(const Process& process, const LoadedModule& module) : bias_(module.load_bias) {
    header_ = process.read<Elf64_Ehdr>(module.start).value_or(Elf64_Ehdr{});
    for (size_t i = 0; i < header_.e_phnum; ++i) {
      const auto segment = process.read<Elf64_Phdr>(module.start + header_.e_phoff + i * sizeof(Elf64_Phdr));
      if (!segment || segment->p_offset > kMaxSize || segment->p_filesz > kMaxSize) throw unreadable();
      segments_.push_back(*segment);
      if (segment->p_type != PT_LOAD) continue;
      bytes_.resize(std::max(bytes_.size(), segment->p_offset + segment->p_filesz));
      if (!process.read(bias_ + segment->p_vaddr, {&bytes_[segment->p_offset], segment->p_filesz}))
        throw unreadable();
    }
  }

  std::string finish() {
    for (const Elf64_Phdr& segment : segments_) {
      if (segment.p_type == PT_DYNAMIC) add_dynamic(segment);
      if (segment.p_type == PT_GNU_EH_FRAME) add_unwinding(segment);
      if (segment.p_type == PT_NOTE)
        add(".note", SHT_NOTE, segment.p_vaddr, segment.p_filesz).sh_addralign = segment.p_align;
    }
    if (sections_.size() == 1) throw unreadable();
    header_.e_shstrndx = sections_.size();
    sections_.push_back({.sh_type = SHT_STRTAB, .sh_offset = bytes_.size(), .sh_size = names_.size()});
    bytes_.append(names_).resize(wire::padded(bytes_.size()));
    header_.e_shoff = bytes_.size();
    header_.e_shnum = sections_.size();
    bytes_.append(bytes_in(std::span<const Elf64_Shdr>(sections_)))
        .replace(0, sizeof header_, bytes_of(header_));
    return std::move(bytes_);
  }

 private:
  static Error unreadable() { return Error("its file has gone, and cannot be rebuilt from memory"); }

  [[nodiscard]] uint64_t offset_of(uint64_t address) const {
    for (const Elf64_Phdr& segment : segments_) {
      if (segment.p_type == PT_LOAD && address - segment.p_vaddr < segment.p_filesz)
        return segment.p_offset + (address - segment.p_vaddr);
    }
    return bytes_.size();
  }

  // Zero outside the file.
  template <typename T>
  [[nodiscard]] T at(uint64_t address) const {
    T value{};
    bytes_.copy(reinterpret_cast<char*>(&value), sizeof value, offset_of(address));
    return value;
  }

  Elf64_Shdr& add(std::string_view name, uint32_t type, uint64_t address, uint64_t size, uint32_t link = 0) {
    sections_.push_back(
        {static_cast<uint32_t>(names_.size()), type, SHF_ALLOC, address, offset_of(address), size, link});
    names_.append(name).push_back('\0');
    return sections_.back();
  }

  // The last chain of the GNU hash table ends at the last symbol.
  [[nodiscard]] uint64_t count_symbols(uint64_t table) const {
    const auto [buckets, first, filter_words, shift] = at<std::array<uint32_t, 4>>(table);
    const uint64_t bucket_at = table + 16 + uint64_t{filter_words} * 8;
    uint64_t last = 0;
    for (uint64_t i = 0; i < std::min<uint64_t>(buckets, bytes_.size()); ++i)
      last = std::max<uint64_t>(last, at<uint32_t>(bucket_at + 4 * i));
    if (last < first) return first;
    while (last < bytes_.size() && (at<uint32_t>(bucket_at + 4 * (buckets + last - first)) & 1) == 0) ++last;
    return last + 1;
  }

  void add_dynamic(const Elf64_Phdr& segment) {
    std::map<int64_t, uint64_t> values;
    for (uint64_t offset = 0; offset < segment.p_filesz; offset += sizeof(Elf64_Dyn)) {
      const auto entry = at<Elf64_Dyn>(segment.p_vaddr + offset);
      values[entry.d_tag] = entry.d_un.d_val;
    }
    // The loader has added the bias to most addresses.
    const auto address = [&](int64_t tag) { return values[tag] - (values[tag] >= bias_ ? bias_ : 0); };
    const uint64_t symbols = values.contains(DT_GNU_HASH) ? count_symbols(address(DT_GNU_HASH))
                                                          : at<uint32_t>(address(DT_HASH) + 4);
    const uint32_t strings = sections_.size();
    add(".dynstr", SHT_STRTAB, address(DT_STRTAB), values[DT_STRSZ]);
    add(".dynsym", SHT_DYNSYM, address(DT_SYMTAB), symbols * sizeof(Elf64_Sym), strings).sh_entsize =
        sizeof(Elf64_Sym);
    add(".dynamic", SHT_DYNAMIC, segment.p_vaddr, segment.p_filesz, strings);
    if (values.contains(DT_VERSYM))
      add(".gnu.version", SHT_GNU_versym, address(DT_VERSYM), symbols * 2, strings + 1);
  }

  // The index starts with the distance to the rules, which end with an entry of no length.
  void add_unwinding(const Elf64_Phdr& index) {
    const uint64_t start = index.p_vaddr + 4 + at<int32_t>(index.p_vaddr + 4);
    uint64_t end = start;
    while (const auto length = at<uint32_t>(end)) end += 4 + uint64_t{length};
    add(".eh_frame_hdr", SHT_PROGBITS, index.p_vaddr, index.p_filesz);
    add(".eh_frame", SHT_PROGBITS, start, std::min(end - start, bytes_.size() - offset_of(start)));
  }

  uint64_t bias_;
  Elf64_Ehdr header_;
  std::vector<Elf64_Phdr> segments_;
  std::vector<Elf64_Shdr> sections_{1};
  std::string names_{'\0'};
  std::string bytes_;
};

}  // namespace

File rebuild_from_memory(const Process& process, const LoadedModule& module) {
  File file = File::in_memory("rebuilt");
  file.write(Rebuilder(process, module).finish());
  return file;
}

}  // namespace stratrace::attach
