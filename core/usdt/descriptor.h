// A descriptor that the library holds inside someone else's program.
#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <string>
#include <system_error>

#include "inject/descriptor.h"

namespace stratrace::usdt {

class Descriptor : public sys::Descriptor {
 public:
  Descriptor() = default;
  // Takes what a libc function returned, and throws if it failed to `action`. A standard stream that the
  // program has closed stays closed.
  Descriptor(int result, const std::string& action) : sys::Descriptor(result) {
    if (*this && get() <= STDERR_FILENO) *this = Descriptor(fcntl(get(), F_DUPFD_CLOEXEC, 3), action);
    if (!*this) throw std::system_error(errno, std::generic_category(), "cannot " + action);
  }
};

}  // namespace stratrace::usdt
