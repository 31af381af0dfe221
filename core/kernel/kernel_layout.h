// Fits the kernel programs to the running kernel, from its BTF.
//
// libbpf's CO-RE would do this, but it goes through all of the kernel's types once for each structure and
// each tracepoint, which adds over 10 ms to the start-up.
#pragma once

#include <initializer_list>

#include "abi/kernel_fields.h"

struct bpf_object;

namespace stratrace::kernel {

// Lets libbpf open programs in the section "typed/TRACEPOINT", which stands for its own "tp_btf/TRACEPOINT".
void allow_typed_sections();

// Aims each such program at its tracepoint, and returns where the fields lie. Throws Error if the kernel has
// no BTF, or lacks one of those.
kernel_offsets fit_to_kernel(std::initializer_list<bpf_object*> parts);

}  // namespace stratrace::kernel
