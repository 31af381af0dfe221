#include "probes/usdt_selection.h"

#include <algorithm>

#include "probes/function_table.h"
#include "probes/selection.h"
#include "support/error.h"
#include "support/text.h"
#include "wire/glob.h"
#include "wire/signature.h"
#include "wire/usdt_notes.h"

namespace stratrace::probes {
namespace {

constexpr std::string_view kInterpreters[] = {"perl", "perl_dtrace", "python", "ruby", "stratrace_*"};
constexpr std::string_view kCallProbes[] = {"function-*", "method-entry", "method-return", "cmethod-*",
                                            "sub-*"};

bool is_interpreters(const UsdtSite& site) { return wire::any_glob_matches(kInterpreters, site.provider); }

bool glob_allows(const std::string& glob, std::string_view text) {
  return glob.empty() || wire::glob_matches(glob, text);
}

UsdtProbe probe_for(UsdtSite site, const UsdtRequest& copies, const std::string& module,
                    FunctionTable& functions) {
  UsdtProbe probe{
      site.provider + ':' + site.name, site.address, site.semaphore, {.lead = site.roomy ? 1U : 0U}};
  usdt_site& reading = probe.site;
  for (usdt_operand operand : site.operands) {
    const size_t index = reading.argument_count++;
    if ((copies.blocks >> index & 1) != 0 && operand.string != USDT_SAFE_STRING) {
      operand.string = USDT_BLOCK;
      site.types[index] = static_cast<char>(wire::ValueType::pointer);
    } else if ((copies.strings >> index & 1) != 0 && operand.string == USDT_NOT_A_STRING) {
      operand.string = USDT_STRING;
      site.types[index] = static_cast<char>(wire::ValueType::string);
    }
    reading.string_count += operand.string != USDT_NOT_A_STRING ? 1 : 0;
    reading.operands[index] = operand;
  }
  reading.string_room = usdt_string_room(reading.string_count);
  reading.semaphore = site.semaphore != 0 ? static_cast<int64_t>(site.semaphore - site.address) : 0;
  reading.function = functions.intern(
      {wire::NativeTraits::kUsdt | wire::NativeTraits::kNoStub,
       fmt::format("{1}{0}{2}{0}v{3}{0}{4}", '\0', probe.name, module, site.types, site.function)});
  return probe;
}

}  // namespace

bool is_call_probe(std::string_view name) { return wire::any_glob_matches(kCallProbes, name); }

bool UsdtRequest::matches(const UsdtSite& site, const ModuleNames& names) const {
  const bool is_call = is_interpreters(site) && is_call_probe(site.name);
  return glob_allows(wire::name_in_d(provider), site.provider) &&
         glob_allows(wire::name_in_d(name), site.name) &&
         (function.empty() || function_matches(function, site.function)) &&
         (module.empty() || module_matches(module, names)) && !(for_script && is_call);
}

UsdtRequest parse_usdt_request(std::string_view text) {
  const auto refuse = [whole = text](std::string_view why) {
    throw Error(fmt::format("--usdt '{}' can never match: {}", printable(whole), why), 2);
  };
  UsdtRequest request;
  if (const size_t open = text.find('('); open != std::string_view::npos && text.ends_with(')')) {
    const std::vector<std::string_view> types = split(text.substr(open + 1, text.size() - open - 2), ',');
    if (types.size() > USDT_MAX_ARGUMENTS) refuse("a probe has at most 12 arguments");
    for (size_t i = 0; i < types.size(); ++i) {
      std::string type(types[i]);
      std::erase(type, ' ');
      if (type != "string" && type != "int" && !type.empty()) refuse("an argument's type is int or string");
      request.strings |= type == "string" ? 1U << i : 0;
    }
    text = text.substr(0, open);
  }
  const std::vector<std::string_view> parts = split(text, ':');
  if (parts.size() != 2 || parts[0].empty() || parts[1].empty() || text.contains('('))
    refuse("write PROVIDER:PROBE, as in 'ruby:gc-*' or 'postgresql:query-start(string)'");
  request.provider = parts[0];
  request.name = parts[1];
  return request;
}

std::vector<UsdtProbe> UsdtSelection::choose(elf::ElfFile& module, const ModuleNames& names,
                                             FunctionTable& functions) {
  std::vector<UsdtProbe> chosen;
  if (!options_.spans && !options_.declared && options_.requests.empty()) return chosen;
  for (const UsdtSite& site : read_usdt_sites(module, options_.requests.empty())) {
    bool wanted =
        site.declared &&
        (site.provider == "stratrace" ? options_.spans : options_.declared && !is_interpreters(site));
    UsdtRequest copies;
    for (size_t i = 0; i < options_.requests.size(); ++i) {
      if (!options_.requests[i].matches(site, names)) continue;
      matched_[i] = wanted = true;
      copies.strings |= options_.requests[i].strings;
      copies.blocks |= options_.requests[i].blocks;
    }
    if (wanted) chosen.push_back(probe_for(site, copies, names.front(), functions));
  }
  std::erase_if(chosen, [](const UsdtProbe& probe) { return probe.site.function == 0; });
  return chosen;
}

void UsdtSelection::note_unmatched(Notes& notes) const {
  for (size_t i = 0; i < matched_.size(); ++i) {
    const UsdtRequest& request = options_.requests[i];
    if (matched_[i] || (request.for_script && request.provider.empty())) continue;
    notes.add("no module had the USDT probe {}; check the name against readelf -n",
              fmt::format("'{}:{}'", printable(request.provider),
                          request.name.empty() ? "*" : printable(request.name)));
  }
}

}  // namespace stratrace::probes
