// The signatures of libc's functions, taken from its headers when Stratrace is built.
#pragma once

#include <string_view>

namespace stratrace::probes {

// See wire/signature.h. Empty if the function is not declared.
std::string_view libc_signature(std::string_view function);

}  // namespace stratrace::probes
