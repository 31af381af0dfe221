#include "elf/elf_file.h"

#include <cxxabi.h>
#include <dwarf.h>
#include <elfutils/libdw.h>
#include <elfutils/libdwelf.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <gelf.h>
#include <sys/auxv.h>
#include <sys/stat.h>

#include <algorithm>
#include <unordered_map>

#include "abi/machine.h"
#include "support/error.h"

namespace stratrace::elf {
namespace {

struct Section {
  Elf_Data* data = nullptr;
  GElf_Shdr header{};
};

template <typename Predicate>
Section find_section(Elf* elf, Predicate wanted) {
  Section section;
  for (Elf_Scn* at = elf_nextscn(elf, nullptr); at != nullptr; at = elf_nextscn(elf, at)) {
    if (gelf_getshdr(at, &section.header) == nullptr || !wanted(section.header)) continue;
    section.data = elf_getdata(at, nullptr);
    break;
  }
  return section;
}

Section section_of_type(Elf* elf, uint32_t type) {
  return find_section(elf, [&](const GElf_Shdr& header) { return header.sh_type == type; });
}

Section section_named(Elf* elf, std::string_view name) {
  size_t names = 0;
  elf_getshdrstrndx(elf, &names);
  return find_section(elf, [&](const GElf_Shdr& header) {
    const char* its_name = elf_strptr(elf, names, header.sh_name);
    return its_name != nullptr && name == its_name && header.sh_type != SHT_NOBITS;
  });
}

std::optional<Symbol::Type> type_of(const GElf_Sym& symbol) {
  switch (GELF_ST_TYPE(symbol.st_info)) {
    case STT_FUNC: return Symbol::Type::function;
    case STT_GNU_IFUNC: return Symbol::Type::ifunc;
    case STT_OBJECT: return Symbol::Type::data;
    default: return std::nullopt;
  }
}

// Whether a CIE's FDEs give their addresses as every toolchain for this machine writes them.
bool has_usual_encoding(const Dwarf_CIE& cie) {
  const std::string_view augmentation = cie.augmentation;
  return augmentation.starts_with('z') && augmentation.contains('R') && cie.augmentation_data_size != 0 &&
         cie.augmentation_data[cie.augmentation_data_size - 1] == (DW_EH_PE_pcrel | DW_EH_PE_sdata4);
}

}  // namespace

void ElfFile::Closer::operator()(Elf* elf) const { elf_end(elf); }
void ElfFile::Closer::operator()(Dwarf_CFI* rules) const { dwarf_cfi_end(rules); }

ElfFile::ElfFile(const File& file) {
  elf_version(EV_CURRENT);
  elf_.reset(elf_begin(file.descriptor(), ELF_C_READ_MMAP, nullptr));
  if (elf_) elf_cntl(elf_.get(), ELF_C_FDREAD);
  read_headers();
  if (struct stat status{}; build_id_.empty() && fstat(file.descriptor(), &status) == 0)
    size_and_time_ =
        fmt::format("{}@{}.{:09}", status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec);
}

File copy_of_own_vdso() {
  const auto* header = reinterpret_cast<const Elf64_Ehdr*>(getauxval(AT_SYSINFO_EHDR));
  if (header == nullptr) throw Error("there is no vDSO");
  File copy = File::in_memory("vdso");
  // Its section headers come last.
  copy.write({reinterpret_cast<const char*>(header),
              header->e_shoff + size_t{header->e_shnum} * header->e_shentsize});
  return copy;
}

std::string demangled(std::string_view symbol) {
  std::string name(symbol);
  if (!symbol.starts_with("_Z")) return name;
  const std::unique_ptr<char, decltype(&std::free)> plain(
      abi::__cxa_demangle(name.c_str(), nullptr, nullptr, nullptr), std::free);
  return plain ? plain.get() : name;
}

uint64_t ElfFile::entry_point() const { return elf64_getehdr(elf_.get())->e_entry; }

ElfFile::~ElfFile() = default;

void ElfFile::read_headers() {
  Elf* elf = elf_.get();
  const Elf64_Ehdr* header = elf64_getehdr(elf);
  if (header == nullptr || header->e_machine != machine::kElfMachine)
    throw Error("it is not an x86-64 ELF file");
  size_t file_size = 0;
  const auto* file = reinterpret_cast<const uint8_t*>(elf_rawfile(elf, &file_size));
  GElf_Phdr segment;
  for (int i = 0; gelf_getphdr(elf, i, &segment) != nullptr; ++i) {
    if (segment.p_type == PT_DYNAMIC) dynamic_section_ = segment.p_vaddr;
    if (segment.p_type != PT_LOAD || segment.p_offset > file_size ||
        segment.p_filesz > file_size - segment.p_offset) {
      continue;
    }
    segments_.push_back({segment.p_vaddr,
                         {file + segment.p_offset, segment.p_filesz},
                         (segment.p_flags & (PF_X | PF_W)) == PF_X,
                         (segment.p_flags & PF_W) != 0});
    extent_ = {std::min(extent_.start, segment.p_vaddr),
               std::max(extent_.end, segment.p_vaddr + segment.p_memsz)};
  }

  const Section dynamic = section_of_type(elf, SHT_DYNAMIC);
  GElf_Dyn entry;
  for (int i = 0; gelf_getdyn(dynamic.data, i, &entry) != nullptr; ++i) {
    const char* name =
        entry.d_tag == DT_NEEDED ? elf_strptr(elf, dynamic.header.sh_link, entry.d_un.d_val) : nullptr;
    if (name != nullptr) needed_.emplace_back(name);
    text_relocations_ |=
        entry.d_tag == DT_TEXTREL || (entry.d_tag == DT_FLAGS && (entry.d_un.d_val & DF_TEXTREL) != 0);
  }

  const void* id = nullptr;
  if (const ssize_t size = dwelf_elf_gnu_build_id(elf, &id); size > 0) {
    build_id_ = fmt::format("{:02x}", fmt::join(std::span(static_cast<const uint8_t*>(id), size), ""));
  }
  exported_ = read_symbols(SHT_DYNSYM);
}

uint64_t ElfFile::file_offset(uint64_t address) const {
  const auto* file = reinterpret_cast<const uint8_t*>(elf_rawfile(elf_.get(), nullptr));
  for (const Segment& segment : segments_) {
    if (address - segment.address < segment.bytes.size())
      return segment.bytes.data() - file + (address - segment.address);
  }
  return 0;
}

bool ElfFile::has_section(std::string_view name) const {
  return section_named(elf_.get(), name).data != nullptr;
}

std::optional<uint64_t> ElfFile::section_address(std::string_view name) const {
  const Section section = section_named(elf_.get(), name);
  return section.data != nullptr ? std::optional(section.header.sh_addr) : std::nullopt;
}

std::vector<std::string_view> ElfFile::notes(std::string_view section, std::string_view owner,
                                             uint32_t type) const {
  Elf_Data* data = section_named(elf_.get(), section).data;
  std::vector<std::string_view> found;
  GElf_Nhdr header;
  for (size_t at = 0, name = 0, contents = 0;
       (at = gelf_getnote(data, at, &header, &name, &contents)) != 0;) {
    const char* bytes = static_cast<const char*>(data->d_buf);
    if (header.n_type == type && header.n_namesz == owner.size() + 1 &&
        owner.compare(0, owner.size(), bytes + name, owner.size()) == 0)
      found.emplace_back(bytes + contents, header.n_descsz);
  }
  return found;
}

std::vector<Symbol> ElfFile::read_symbols(uint32_t section_type) const {
  const bool exported = section_type == SHT_DYNSYM;
  const Section table = section_of_type(elf_.get(), section_type);
  Elf_Data* versions = exported ? section_of_type(elf_.get(), SHT_GNU_versym).data : nullptr;
  std::vector<Symbol> symbols;
  symbols.reserve(table.data != nullptr ? table.data->d_size / sizeof(Elf64_Sym) : 0);
  GElf_Sym symbol;
  for (int i = 0; gelf_getsym(table.data, i, &symbol) != nullptr; ++i) {
    const std::optional<Symbol::Type> type = type_of(symbol);
    const char* text = elf_strptr(elf_.get(), table.header.sh_link, symbol.st_name);
    if (!type || symbol.st_shndx == SHN_UNDEF || symbol.st_shndx == SHN_ABS || text == nullptr) continue;
    const std::string_view name = text;
    GElf_Versym version = 0;
    gelf_getversym(versions, i, &version);
    constexpr GElf_Versym kHidden = 0x8000;
    symbols.push_back({name.substr(0, name.find('@')), symbol.st_value, symbol.st_size, *type, exported,
                       GELF_ST_BIND(symbol.st_info) == STB_WEAK, (version & kHidden) != 0});
  }
  return symbols;
}

std::vector<Symbol> ElfFile::static_symbols() {
  std::vector<Symbol> symbols = read_symbols(SHT_SYMTAB);
  if (!symbols.empty() || build_id_.size() < 4) return symbols;
  if (!debug_file_) {
    const char* folder = std::getenv("STRATRACE_DEBUG_DIR");
    const std::string path =
        fmt::format("{}/.build-id/{}/{}.debug", folder != nullptr ? folder : "/usr/lib/debug",
                    build_id_.substr(0, 2), build_id_.substr(2));
    const File file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
    if (!file) return {};
    debug_file_ = std::make_unique<ElfFile>(file);
  }
  return debug_file_->build_id_ == build_id_ ? debug_file_->read_symbols(SHT_SYMTAB) : symbols;
}

const Symbol* ElfFile::find_exported(std::string_view name) const {
  const auto found = std::find_if(exported_.begin(), exported_.end(), [&](const Symbol& symbol) {
    return symbol.name == name && !symbol.superseded;
  });
  return found == exported_.end() ? nullptr : &*found;
}

std::string_view ElfFile::exported_data(std::string_view name) const {
  const Symbol* symbol = find_exported(name);
  for (const Segment& segment : segments_) {
    if (symbol == nullptr) break;
    const uint64_t offset = symbol->address - segment.address;
    if (offset < segment.bytes.size() && symbol->size <= segment.bytes.size() - offset) {
      return bytes_in(segment.bytes.subspan(offset, symbol->size));
    }
  }
  return {};
}

std::vector<Extent> ElfFile::unwind_extents() const {
  const Section frames = section_named(elf_.get(), ".eh_frame");
  if (frames.data == nullptr) return {};
  const auto* ident = reinterpret_cast<const unsigned char*>(elf_getident(elf_.get(), nullptr));
  // For each CIE in use: how many bytes before their code its FDEs start. A signal frame's starts one early.
  std::unordered_map<Dwarf_Off, uint64_t> leads;
  std::vector<Extent> extents;
  Dwarf_CFI_Entry entry;
  for (Dwarf_Off offset = 0, next = 0; dwarf_next_cfi(ident, frames.data, true, offset, &next, &entry) == 0;
       offset = next) {
    if (dwarf_cfi_cie_p(&entry)) {
      if (has_usual_encoding(entry.cie))
        leads[offset] = std::strchr(entry.cie.augmentation, 'S') != nullptr ? 1 : 0;
      continue;
    }
    const auto lead = leads.find(entry.fde.CIE_pointer);
    int32_t fields[2];
    if (lead == leads.end() || entry.fde.end - entry.fde.start < static_cast<ptrdiff_t>(sizeof fields))
      continue;
    std::memcpy(fields, entry.fde.start, sizeof fields);
    const uint64_t start = frames.header.sh_addr +
                           (entry.fde.start - static_cast<const uint8_t*>(frames.data->d_buf)) + fields[0];
    extents.push_back({start + lead->second, start + static_cast<uint32_t>(fields[1])});
  }
  return extents;
}

StackState ElfFile::stack_state(uint64_t address) {
  if (!unwind_rules_) unwind_rules_.reset(dwarf_getcfi_elf(elf_.get()));
  Dwarf_Frame* found = nullptr;
  if (dwarf_cfi_addrframe(unwind_rules_.get(), address, &found) != 0) return StackState::just_called;
  const std::unique_ptr<Dwarf_Frame, decltype(&std::free)> frame(found, std::free);

  Dwarf_Op storage[3];
  Dwarf_Op* rule = nullptr;
  size_t length = 0;
  const int return_column = dwarf_frame_info(found, nullptr, nullptr, nullptr);
  if (dwarf_frame_register(found, return_column, storage, &rule, &length) == 0 && length == 0 &&
      rule == storage) {
    return StackState::outermost;
  }
  const bool just_called = dwarf_frame_cfa(found, &rule, &length) == 0 && length == 1 &&
                           rule->atom == DW_OP_bregx && rule->number == machine::kDwarfStackPointer &&
                           rule->number2 == sizeof(uint64_t);
  return just_called ? StackState::just_called : StackState::mid_frame;
}

}  // namespace stratrace::elf
