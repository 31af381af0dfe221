// System calls without libc. Each returns the kernel's result, so failure is -errno and errno is untouched.
#pragma once

#include <sys/syscall.h>

#include <cstdint>
#include <type_traits>

#include "wire/kernel_event.h"

namespace stratrace::sys {

// These read all memory before they set a register, since a sanitiser makes a call of each read.

// A call that the traced program asked for, and that therefore appears in the trace.
inline long for_program(long number, const uint64_t (&arguments)[6]) {
  const uint64_t a = arguments[0], b = arguments[1], c = arguments[2], d = arguments[3], e = arguments[4],
                 f = arguments[5];
  register uint64_t r10 asm("r10") = d;
  register uint64_t r8 asm("r8") = e;
  register uint64_t r9 asm("r9") = f;
  asm volatile("syscall"
               : "+a"(number)
               : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
               : "rcx", "r11", "memory");
  return number;
}

[[gnu::noinline]] inline long marked(long number, const uint64_t (&arguments)[6]) {
  const uint64_t a = arguments[0], b = arguments[1], c = arguments[2], d = arguments[3], e = arguments[4],
                 f = arguments[5];
  register uint64_t r10 asm("r10") = d;
  register uint64_t r8 asm("r8") = e;
  register uint64_t r9 asm("r9") = f;
  register uint64_t r12 asm("r12") = OWN_SYSCALL_MARK;
  asm volatile("lea 1f(%%rip), %%rcx; xor %%rcx, %%r12; syscall; 1:"
               : "+a"(number), "+r"(r12)
               : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
               : "rcx", "r11", "memory");
  return number;
}

template <typename T>
uint64_t word(T value) {
  if constexpr (std::is_null_pointer_v<T>) {
    return 0;
  } else if constexpr (std::is_pointer_v<T>) {
    return reinterpret_cast<uint64_t>(value);
  } else {
    return static_cast<uint64_t>(value);
  }
}

// A call of Stratrace's own, which the kernel programs leave out of the trace.
template <typename... Arguments>
long own(long number, Arguments... arguments) {
  return marked(number, {word(arguments)...});
}

constexpr bool failed(long result) { return result < 0 && result > -4096; }

}  // namespace stratrace::sys
