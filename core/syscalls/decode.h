// Turning a system call's words and captures into what a person reads.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "syscalls/table.h"

namespace stratrace::syscalls {

struct Value {
  enum class Form : uint8_t {
    number,  // `text` is a decimal integer.
    symbol,  // `text` is safe to print.
    string,  // `text` is raw bytes from the target.
  };
  Form form;
  std::string text;
};

std::vector<Value> decode_arguments(uint32_t number, std::span<const uint64_t> arguments,
                                    std::string_view captures);

// Those of a return's captures that mean something: memory that the call filled in, or that could not be read
// at its entry.
std::string outputs_of(uint32_t number, int64_t result, std::string_view captures);
std::vector<Value> decode_captures(uint32_t number, std::string_view captures);

// The errno of a failed call, or 0.
int error_of(int64_t result);
// For a call that did not fail.
Value decode_result(uint32_t number, int64_t result);

}  // namespace stratrace::syscalls
