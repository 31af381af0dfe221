#include "usdt/package.h"

#include <dlfcn.h>

#include <filesystem>

namespace stratrace::usdt {
namespace {

std::string find_command() {
  Dl_info library{};
  dladdr(reinterpret_cast<void*>(&find_command), &library);
  std::error_code ignored;  // The path is then empty, and running it fails.
  return std::filesystem::absolute(library.dli_fname, ignored).replace_filename("bin/stratrace");
}

// Found as the library loads: its path may be relative, and the program may change directory.
const std::string command = find_command();

}  // namespace

const std::string& command_path() { return command; }

}  // namespace stratrace::usdt
