// What USDT probes look like on this processor.
#pragma once

#include <elf.h>

#include <string_view>

namespace stratrace::machine {

// A probe site as usdt_site.h makes it, with room for a jump. Other sites are its first byte alone.
inline constexpr std::string_view kRoomySite{"\x90\x0f\x1f\x44\x00\x00", 6};
// Makes such a site a whole function, and pads it.
inline constexpr std::string_view kReturnFromSite = "\xc3\xcc";
// As an operand names the memory that a function's first argument points to, after a displacement.
inline constexpr std::string_view kAtFirstArgument = "(%rdi)";

// The GNU property of an object that has no code, and so suits every kind of control-flow protection.
inline constexpr uint32_t kAllProtections[] = {
    GNU_PROPERTY_X86_FEATURE_1_AND, 4, GNU_PROPERTY_X86_FEATURE_1_IBT | GNU_PROPERTY_X86_FEATURE_1_SHSTK, 0};

}  // namespace stratrace::machine
