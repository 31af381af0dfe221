// Fits the kernel programs to the running kernel, from its BTF.
//
// libbpf's CO-RE would do this, but it goes through all of the kernel's types once for each structure and
// each tracepoint, which takes a sixth of the start-up. This goes through them once.
#pragma once

#include "abi/kernel_fields.h"

namespace stratrace::kernel {

// While there is one, libbpf can open and load programs in the section "typed/TRACEPOINT", which stands for
// its own "tp_btf/TRACEPOINT". Both calls throw Error if the kernel has no BTF, or lacks a field.
class KernelLayout {
 public:
  KernelLayout();
  KernelLayout(const KernelLayout&) = delete;
  KernelLayout& operator=(const KernelLayout&) = delete;
  ~KernelLayout();

  [[nodiscard]] kernel_offsets offsets() const;
};

}  // namespace stratrace::kernel
