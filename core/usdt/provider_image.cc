#include "usdt/provider_image.h"

#include "abi/usdt.h"
#include "usdt/elf_writer.h"
#include "wire/arena.h"
#include "wire/signature.h"
#include "wire/usdt_notes.h"

namespace stratrace::usdt {
namespace {

constexpr size_t kFunctionSize = machine::kRoomySite.size() + machine::kReturnFromSite.size();

Elf64_Phdr segment(uint32_t type, uint32_t flags, uint64_t start, uint64_t end) {
  return {type, flags, start, start, start, end - start, end - start, type == PT_LOAD ? wire::kPageSize : 8};
}

class Image {
  using Section = ElfWriter::Section;

 public:
  explicit Image(int descriptor) : elf_(descriptor, ET_DYN, 4) {
    hash_.header->sh_link = symbols_.index;
    symbols_.header->sh_link = dynamic_.header->sh_link = strings_.index;
  }

  std::vector<ProbeAddresses> write(const std::string& provider,
                                    const std::vector<ProbeDeclaration>& probes) {
    fill(provider, probes);  // For the sizes, which do not depend on the addresses.
    elf_.lay_out();
    std::vector<ProbeAddresses> addresses = fill(provider, probes);
    elf_.write({segment(PT_LOAD, PF_R | PF_X, 0, text_.end()),
                segment(PT_LOAD, PF_R | PF_W, dynamic_.address(), semaphores_.end()),
                segment(PT_DYNAMIC, PF_R | PF_W, dynamic_.address(), dynamic_.end()),
                segment(PT_GNU_STACK, PF_R | PF_W, 0, 0)});
    return addresses;
  }

 private:
  std::vector<ProbeAddresses> fill(const std::string& provider, const std::vector<ProbeDeclaration>& probes) {
    for (Section* section : {&hash_, &symbols_, &strings_, &text_, &dynamic_, &semaphores_, &sites_, &types_})
      section->bytes.clear();
    base_.bytes.assign(1, '\0');
    symbols_.append(Elf64_Sym{});
    std::vector<ProbeAddresses> addresses;
    addresses.reserve(probes.size());
    for (const ProbeDeclaration& probe : probes) addresses.push_back(add_probe(provider, probe));

    // One empty bucket: tools can list the symbols, but the loader never binds to them.
    hash_.append(uint32_t{1});
    hash_.append(static_cast<uint32_t>(probes.size() + 1));
    hash_.bytes.append(sizeof(uint32_t) * (probes.size() + 2), '\0');
    for (const Elf64_Dyn entry : {Elf64_Dyn{DT_HASH, {hash_.address()}},
                                  {DT_SYMTAB, {symbols_.address()}},
                                  {DT_SYMENT, {sizeof(Elf64_Sym)}},
                                  {DT_STRTAB, {strings_.address()}},
                                  {DT_STRSZ, {strings_.bytes.size()}},
                                  {DT_NULL, {0}}}) {
      dynamic_.append(entry);
    }
    return addresses;
  }

  ProbeAddresses add_probe(const std::string& provider, const ProbeDeclaration& probe) {
    const ProbeAddresses addresses{text_.end(), semaphores_.end()};
    text_.bytes.append(machine::kRoomySite).append(machine::kReturnFromSite);
    semaphores_.append(uint16_t{0});
    symbols_.append(Elf64_Sym{strings_.intern(provider + '_' + probe.name),
                              ELF64_ST_INFO(STB_GLOBAL, STT_FUNC), STV_DEFAULT,
                              static_cast<uint16_t>(text_.index), addresses.site, kFunctionSize});
    std::string operands;
    std::string types;
    for (const char type : probe.types) {
      operands.append(types.empty() ? "" : " ").append(type == 's' ? "8@" : "-8@");
      operands.append(std::to_string(types.size() * sizeof(uint64_t))).append(machine::kAtFirstArgument);
      types += type == 's' ? wire::kSafeString : static_cast<char>(wire::ValueType::int64);
    }
    const std::string names = provider + '\0' + probe.name + '\0';
    const uint64_t words[] = {addresses.site, base_.address(), addresses.semaphore};
    sites_.add_note(
        wire::kSitesOwner, wire::kSiteNote,
        std::string(reinterpret_cast<const char*>(words), sizeof words) + names + operands + '\0');
    types_.add_note(wire::kTypesOwner, wire::kTypesNote, names + types + '\0');
    return addresses;
  }

  Section& add(std::string_view name, uint32_t type, uint64_t flags, uint64_t alignment) {
    return elf_.add(name, {.sh_type = type,
                           .sh_flags = flags,
                           .sh_info = type == SHT_DYNSYM ? 1U : 0U,  // The first global symbol.
                           .sh_addralign = alignment});
  }

  ElfWriter elf_;
  // In the order of the file.
  Section& hash_ = add(".hash", SHT_HASH, SHF_ALLOC, 8);
  Section& symbols_ = add(".dynsym", SHT_DYNSYM, SHF_ALLOC, 8);
  Section& strings_ = add(".dynstr", SHT_STRTAB, SHF_ALLOC, 1);
  Section& base_ = add(wire::kBaseSection, SHT_PROGBITS, SHF_ALLOC, 1);
  // The code is kept out of the first kilobyte, by which a tracer that attaches knows the file.
  Section& text_ = add(".text", SHT_PROGBITS, SHF_ALLOC | SHF_EXECINSTR, 1024);
  Section& dynamic_ = add(".dynamic", SHT_DYNAMIC, SHF_ALLOC | SHF_WRITE, wire::kPageSize);
  Section& semaphores_ = add(".probes", SHT_PROGBITS, SHF_ALLOC | SHF_WRITE, 2);
  Section& sites_ = add(wire::kSitesSection, SHT_NOTE, 0, 4);
  Section& types_ = add(wire::kTypesSection, SHT_NOTE, 0, 4);
};

}  // namespace

std::vector<ProbeAddresses> write_provider_image(int descriptor, const std::string& provider,
                                                 const std::vector<ProbeDeclaration>& probes) {
  return Image(descriptor).write(provider, probes);
}

}  // namespace stratrace::usdt
