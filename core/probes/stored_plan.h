// Planning libc's default probes would take half of a launch, so the build does it for the libc that it
// finds. Any other libc, or any other selection, is planned when it is met.
#pragma once

#include "probes/module_planner.h"

namespace stratrace::probes {

// `functions` must hold the plan's and no others. Empty if the plan has more to it than patches.
std::string store_plan(const Plan& plan, const elf::ElfFile& module, const FunctionTable& functions);

// Nothing if that is another module's plan, or the ids in its code have been given to other functions.
std::optional<Plan> restore_plan(std::string_view stored, const elf::ElfFile& module,
                                 FunctionTable& functions);

// Defined by what plan_libc.cc writes.
std::string_view built_in_plan();

}  // namespace stratrace::probes
