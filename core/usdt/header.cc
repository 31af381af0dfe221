#include "usdt/header.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>
#include <sstream>

#include "abi/usdt.h"
#include "usdt/elf_writer.h"
#include "wire/signature.h"
#include "wire/usdt.h"
#include "wire/usdt_notes.h"

namespace stratrace::usdt {
namespace {

using wire::ValueType;

constexpr std::string_view kSiteMacros =
#include "usdt_site.inc"
    ;

// How an argument becomes a 64-bit operand.
struct Conversion {
  ValueType type;
  std::string cast;  // Applied before it is widened.
  bool floating = false;
};

// The header must not depend on what its includer has declared, so these are spelled out.
const std::map<std::string_view, std::string_view> kStandardTypes = {
    {"int8_t", "signed char"},      {"uint8_t", "unsigned char"}, {"int16_t", "short"},
    {"uint16_t", "unsigned short"}, {"int32_t", "int"},           {"uint32_t", "unsigned"},
    {"uint64_t", "unsigned long"},  {"size_t", "unsigned long"},  {"uintptr_t", "unsigned long"},
    {"uintmax_t", "unsigned long"}, {"uchar_t", "unsigned char"}, {"ushort_t", "unsigned short"},
    {"uint_t", "unsigned"},         {"ulong_t", "unsigned long"}};

Conversion conversion_for(const std::string& spelling) {
  std::istringstream words(wire::replaced(wire::replaced(spelling, "*", " * "), "[", " * ["));
  std::string base;
  size_t stars = 0;
  bool built_in = true;
  for (std::string word; words >> word && !word.starts_with('[');) {
    stars += word == "*" ? 1 : 0;
    if (word == "*" || word == "const" || word == "volatile" || word == "restrict") continue;
    base += (base.empty() ? "" : " ") + word;
    built_in &= word == "signed" || word == "unsigned" || word == "char" || word == "short" ||
                word == "int" || word == "long";
  }
  if (base == (stars == 0 ? "string" : "char") && stars <= 1) return {ValueType::string, ""};
  if (stars != 0) return {ValueType::pointer, ""};
  if (base == "float" || base.ends_with("double")) return {ValueType::word, "", true};
  if (const auto standard = kStandardTypes.find(base); standard != kStandardTypes.end()) {
    base = standard->second;
  } else if (!built_in) {
    return {ValueType::int64, ""};
  }
  return {base.contains("unsigned") ? ValueType::uint64 : ValueType::int64, "(" + base + ")"};
}

std::string macro_name(const DefinedProbe& probe) {
  std::string name = wire::replaced(wire::name_in_d(probe.provider + '_' + probe.name), "-", "_");
  std::transform(name.begin(), name.end(), name.begin(), [](unsigned char c) { return std::toupper(c); });
  return name;
}

std::string macros_for(const DefinedProbe& probe) {
  std::vector<std::string> parameters;
  std::vector<std::string> operands;
  std::vector<std::string> inputs;
  std::string types;
  for (const std::string& spelling : probe.parameters) {
    const Conversion conversion = conversion_for(spelling);
    const size_t index = types.size();
    parameters.push_back(fmt::format("arg{}", index));
    operands.push_back(fmt::format("{}8@%{}", conversion.type == ValueType::int64 ? "-" : "", index));
    inputs.push_back(conversion.floating ? fmt::format("\"r\"((double)(arg{}))", index)
                                         : fmt::format("\"nr\"((long){}(arg{}))", conversion.cast, index));
    types += static_cast<char>(conversion.type);
  }
  return fmt::format(
      R"(
/* {0}:::{1}({2}) */
#define {3}({4}) \
  do {{ \
    __asm__ __volatile__(STRATRACE_USDT_SITE({5}, "{6}") \
                         STRATRACE_USDT_TYPES({5}, "{7}") \
                         : : {8} : "memory"); \
  }} while (0)
#define {3}_ENABLED() STRATRACE_USDT_ENABLED({5})
)",
      probe.provider, wire::name_in_d(probe.name), fmt::join(probe.parameters, ", "), macro_name(probe),
      fmt::join(parameters, ", "),
      fmt::format(R"("{}", "{}")", wire::name_in_note(probe.provider), wire::name_in_note(probe.name)),
      fmt::join(operands, " "), types, fmt::join(inputs, ", "));
}

}  // namespace

std::string header_for(const std::vector<DefinedProbe>& probes) {
  // It needs no guard of its own, since a macro may be defined again as it was.
  std::string text = fmt::format(
      "/* Written by stratrace -h. Edit the provider's definition, and not this. */\n\n#include "
      "<unistd.h>\n\n{}",
      kSiteMacros);
  std::set<std::string> macros;
  for (const DefinedProbe& probe : probes) {
    const std::string name = probe.provider + ":::" + wire::name_in_d(probe.name);
    if (probe.parameters.size() > USDT_MAX_ARGUMENTS) {
      throw std::invalid_argument(
          fmt::format("probe {} has {} parameters; the limit is 12", name, probe.parameters.size()));
    }
    for (const std::string& macro : {macro_name(probe), macro_name(probe) + "_ENABLED"}) {
      if (!macros.insert(macro).second)
        throw std::invalid_argument(fmt::format("probe {} and another both need the macro {}", name, macro));
    }
    text += macros_for(probe);
  }
  return text;
}

void write_object(int descriptor, const std::vector<DefinedProbe>& probes) {
  ElfWriter elf(descriptor, ET_REL, 0);
  auto& semaphores =
      elf.add(".probes", {.sh_type = SHT_PROGBITS, .sh_flags = SHF_ALLOC | SHF_WRITE, .sh_addralign = 2});
  auto& strings = elf.add(".strtab", {.sh_type = SHT_STRTAB});
  auto& symbols = elf.add(".symtab", {.sh_type = SHT_SYMTAB,
                                      .sh_link = static_cast<uint32_t>(strings.index),
                                      .sh_info = 1,
                                      .sh_addralign = 8});
  // Without these two, linking this in would make the stack executable and turn control-flow protection off.
  elf.add(".note.GNU-stack", {.sh_type = SHT_PROGBITS});
  elf.add(".note.gnu.property", {.sh_type = SHT_NOTE, .sh_flags = SHF_ALLOC, .sh_addralign = 8})
      .add_note("GNU", NT_GNU_PROPERTY_TYPE_0,
                {reinterpret_cast<const char*>(machine::kAllProtections), sizeof machine::kAllProtections});
  strings.intern("");
  symbols.append(Elf64_Sym{});
  for (const DefinedProbe& probe : probes) {
    const std::string name = wire::name_in_note(probe.provider + '_' + probe.name) + "_semaphore";
    symbols.append(Elf64_Sym{strings.intern(name), ELF64_ST_INFO(STB_WEAK, STT_OBJECT), STV_HIDDEN,
                             static_cast<uint16_t>(semaphores.index), semaphores.end(), sizeof(uint16_t)});
    semaphores.append(uint16_t{0});
  }
  elf.lay_out();
  elf.write();
}

}  // namespace stratrace::usdt
