#include "probes/usdt_sites.h"

#include <algorithm>
#include <cstring>
#include <map>

#include "abi/usdt.h"
#include "patcher/operands.h"
#include "support/text.h"
#include "wire/signature.h"
#include "wire/usdt_notes.h"

namespace stratrace::probes {
namespace {

using elf::Symbol;
using wire::ValueType;

// The rest of the segment that holds `address`, if it is of the kind wanted.
std::string_view bytes_at(const elf::ElfFile& module, uint64_t address, bool elf::Segment::* kind) {
  for (const elf::Segment& segment : module.segments()) {
    if (segment.*kind && address - segment.address < segment.bytes.size())
      return bytes_in(segment.bytes.subspan(address - segment.address));
  }
  return {};
}

// A provider, a probe, and what the note says of its arguments.
using Strings = std::array<std::string_view, 3>;

Strings strings_in(std::string_view contents) {
  std::vector<std::string_view> parts = split(contents, '\0');
  parts.resize(3);
  return {parts[0], parts[1], parts[2]};
}

class Symbols {
 public:
  explicit Symbols(elf::ElfFile& module) : all_(module.static_symbols()) {
    if (all_.empty()) all_ = module.exported_symbols();
    std::sort(all_.begin(), all_.end(),
              [](const Symbol& a, const Symbol& b) { return a.address < b.address; });
  }

  // Nothing if two static variables share the name.
  [[nodiscard]] std::optional<uint64_t> address_of(std::string_view name) const {
    std::optional<uint64_t> found;
    for (const Symbol& symbol : all_) {
      if (symbol.name != name) continue;
      if (found && *found != symbol.address) return std::nullopt;
      found = symbol.address;
    }
    return found;
  }

  [[nodiscard]] std::string function_at(uint64_t address) const {
    const auto next = std::partition_point(all_.begin(), all_.end(),
                                           [&](const Symbol& it) { return it.address <= address; });
    const bool inside = next != all_.begin() && address - next[-1].address < next[-1].size;
    return inside ? elf::demangled(next[-1].name) : "";
  }

 private:
  std::vector<Symbol> all_;
};

void assign_types(UsdtSite& site, std::string_view declared) {
  for (usdt_operand& operand : site.operands) {
    const ValueType by_size = operand.is_signed != 0 ? ValueType::int64
                              : operand.size == 8    ? ValueType::word
                                                     : ValueType::uint64;
    char type =
        site.types.size() < declared.size() ? declared[site.types.size()] : static_cast<char>(by_size);
    if (type == wire::kSafeString) operand.string = USDT_SAFE_STRING;
    if (type == static_cast<char>(ValueType::string)) operand.string = USDT_STRING;
    if (operand.string != USDT_NOT_A_STRING) type = static_cast<char>(ValueType::string);
    site.types += type;
    // Elsewhere the compiler may have folded a load into the operand, which the program itself never makes.
    const bool on_stack = operand.base == USDT_STACK_POINTER && operand.index == USDT_NO_REGISTER;
    if (operand.form == USDT_MEMORY && (site.declared || on_stack || operand.base == USDT_SITE_ADDRESS))
      operand.form = USDT_SAFE_MEMORY;
  }
}

}  // namespace

std::string_view provider_file_name(std::string_view path) {
  constexpr std::string_view kMemoryFile = "/memfd:";
  if (!path.starts_with(kMemoryFile)) return {};
  const std::string_view name = path.substr(0, path.rfind(" (deleted)")).substr(kMemoryFile.size());
  return name.ends_with(wire::kProviderSuffix) ? name : "";
}

std::vector<UsdtSite> read_usdt_sites(elf::ElfFile& module, bool declared_only) {
  std::map<std::pair<std::string_view, std::string_view>, std::string_view> declared;
  for (const std::string_view note : module.notes(wire::kTypesSection, wire::kTypesOwner, wire::kTypesNote)) {
    const auto [provider, name, types] = strings_in(note);
    declared[{provider, name}] = types;
  }
  if (declared_only && declared.empty()) return {};
  const std::vector<std::string_view> notes =
      module.notes(wire::kSitesSection, wire::kSitesOwner, wire::kSiteNote);
  if (notes.empty()) return {};

  const Symbols symbols(module);
  const std::optional<uint64_t> real_base = module.section_address(wire::kBaseSection);
  std::map<uint64_t, UsdtSite> sites;
  for (const std::string_view note : notes) {
    struct {
      uint64_t site, base, semaphore;
    } linked{};
    if (note.size() < sizeof linked) continue;
    std::memcpy(&linked, note.data(), sizeof linked);
    // A tool may have moved the file's contents since it was linked.
    const uint64_t moved = real_base && linked.base != 0 ? *real_base - linked.base : 0;
    const uint64_t address = linked.site + moved;
    const uint64_t semaphore = linked.semaphore + moved;
    const auto [provider, name, operands] = strings_in(note.substr(sizeof linked));
    const std::string_view code = bytes_at(module, address, &elf::Segment::executable);
    if (!code.starts_with(machine::kRoomySite.front()) || provider.empty() || name.empty()) continue;

    const bool roomy = code.starts_with(machine::kRoomySite);
    const auto types = roomy ? declared.find({provider, name}) : declared.end();
    if (declared_only && types == declared.end()) continue;
    const bool counted = linked.semaphore != 0 && semaphore % 2 == 0 &&
                         bytes_at(module, semaphore, &elf::Segment::writable).size() >= 2;
    UsdtSite& site = sites[address] = {
        wire::name_in_d(provider.substr(0, 256)),
        wire::name_in_d(name.substr(0, 256)),
        symbols.function_at(address).substr(0, 4096),
        address,
        counted ? semaphore : 0,
        roomy,
        types != declared.end(),
        {},
        patcher::parse_operands(operands, address, [&](auto symbol) { return symbols.address_of(symbol); })};
    site.operands.resize(std::min<size_t>(site.operands.size(), USDT_MAX_ARGUMENTS));
    assign_types(site, site.declared ? types->second : "");
  }
  std::vector<UsdtSite> in_order;
  in_order.reserve(sites.size());
  for (auto& [address, site] : sites) in_order.push_back(std::move(site));
  return in_order;
}

}  // namespace stratrace::probes
