// The ELF note that gives an agent's version of Stratrace. Its type is kProtocolVersion.
#pragma once

#include "wire/control.h"

namespace stratrace::wire {

inline constexpr char kVersionSection[] = ".note.stratrace.version";
inline constexpr char kVersionOwner[] = "stratrace";

}  // namespace stratrace::wire
