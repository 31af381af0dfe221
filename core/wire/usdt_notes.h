// The ELF notes that describe USDT probes, and how providers and probes are named there.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace stratrace::wire {

// The note that usdt_site.h's STRATRACE_USDT_TYPES writes. It has a letter for each argument: those of
// wire::ValueType, or this one for a string that is sure to be readable.
inline constexpr std::string_view kTypesSection = ".note.stratrace";
inline constexpr std::string_view kTypesOwner = "stratrace";
inline constexpr uint32_t kTypesNote = 1;
inline constexpr char kSafeString = 'S';

inline constexpr std::string_view kSitesSection = ".note.stapsdt";
inline constexpr std::string_view kSitesOwner = "stapsdt";
inline constexpr uint32_t kSiteNote = 3;
inline constexpr std::string_view kBaseSection = ".stapsdt.base";

// Ends the name of the memory file that holds a provider made at run time.
inline constexpr char kProviderSuffix[] = ".usdt";

inline std::string replaced(std::string_view text, std::string_view from, std::string_view to) {
  std::string result;
  for (size_t at = 0; (at = text.find(from)) != std::string_view::npos; text.remove_prefix(at + from.size()))
    result.append(text.substr(0, at)).append(to);
  return result.append(text);
}

// `query-start` is `query__start` in a note, and in C.
inline std::string name_in_note(std::string_view probe) { return replaced(probe, "-", "__"); }
inline std::string name_in_d(std::string_view probe) { return replaced(probe, "__", "-"); }

}  // namespace stratrace::wire
