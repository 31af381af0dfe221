#include "usdt/elf_writer.h"

#include <libelf.h>

#include <algorithm>
#include <stdexcept>

#include "abi/machine.h"

namespace stratrace::usdt {
namespace {

[[noreturn]] void fail() { throw std::runtime_error(std::string("cannot write ELF: ") + elf_errmsg(-1)); }

template <typename T>
T* made(T* result) {
  if (result == nullptr) fail();
  return result;
}

}  // namespace

uint32_t ElfWriter::Section::intern(std::string_view text) {
  if (bytes.empty()) bytes += '\0';
  const size_t offset = bytes.size();
  bytes.append(text) += '\0';
  return offset;
}

void ElfWriter::Section::add_note(std::string_view owner, uint32_t type, std::string_view contents) {
  append(Elf64_Nhdr{static_cast<uint32_t>(owner.size() + 1), static_cast<uint32_t>(contents.size()), type});
  bytes.append(owner).append(4 - owner.size() % 4, '\0');
  bytes.append(contents).append(-contents.size() % 4, '\0');
}

ElfWriter::ElfWriter(int descriptor, uint16_t type, size_t segment_count) : elf_(nullptr, elf_end) {
  elf_version(EV_CURRENT);
  elf_.reset(made(elf_begin(descriptor, ELF_C_WRITE, nullptr)));
  Elf64_Ehdr* header = made(elf64_newehdr(elf_.get()));
  header->e_ident[EI_DATA] = ELFDATA2LSB;
  header->e_type = type;
  header->e_machine = machine::kElfMachine;
  header->e_version = EV_CURRENT;
  if (segment_count != 0) made(elf64_newphdr(elf_.get(), segment_count));
}

ElfWriter::Section& ElfWriter::add(std::string_view name, const Elf64_Shdr& header) {
  Elf_Scn* section = made(elf_newscn(elf_.get()));
  made(elf_newdata(section));
  Section& added = sections_.emplace_back(Section{elf_ndxscn(section), made(elf64_getshdr(section)), {}});
  *added.header = header;
  added.header->sh_name = names_.intern(name);
  return added;
}

void ElfWriter::update(bool writing) {
  for (Section& section : sections_) {
    Elf_Data* data = made(elf_getdata(elf_getscn(elf_.get(), section.index), nullptr));
    data->d_buf = section.bytes.data();
    data->d_size = section.bytes.size();
    data->d_align = std::max<size_t>(section.header->sh_addralign, 1);
  }
  if (elf_update(elf_.get(), writing ? ELF_C_WRITE : ELF_C_NULL) < 0) fail();
}

void ElfWriter::lay_out() {
  Section& names = add(".shstrtab", {.sh_type = SHT_STRTAB});
  names.bytes = names_.bytes;
  Elf64_Ehdr* header = elf64_getehdr(elf_.get());
  header->e_shstrndx = names.index;
  update(false);
  for (Section& section : sections_) {
    if (header->e_type == ET_DYN && (section.header->sh_flags & SHF_ALLOC) != 0)
      section.header->sh_addr = section.header->sh_offset;
  }
}

void ElfWriter::write(const std::vector<Elf64_Phdr>& segments) {
  if (!segments.empty()) std::copy(segments.begin(), segments.end(), made(elf64_getphdr(elf_.get())));
  update(true);
}

}  // namespace stratrace::usdt
