// What the languages' packages share. A package keeps a whole installation of Stratrace in the folder that
// holds its extension library.
#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>

#include "wire/short_text.h"

namespace stratrace::usdt {

// The path of the `stratrace` command.
const std::string& command_path();

// An exception as plain data, for interpreters that raise theirs with longjmp.
struct Failure {
  enum class Cause : uint8_t { none, caller, system } cause = Cause::none;
  ShortText<2048> message;

  explicit operator bool() const { return cause != Cause::none; }
};

template <typename Work>
Failure attempt(Work work) {
  Failure failure;
  try {
    work();
  } catch (const std::exception& error) {
    const bool wrong = dynamic_cast<const std::invalid_argument*>(&error) != nullptr;
    failure.cause = wrong ? Failure::Cause::caller : Failure::Cause::system;
    failure.message << error.what();
  }
  return failure;
}

}  // namespace stratrace::usdt
