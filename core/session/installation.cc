#include "session/installation.h"

namespace stratrace::session {
namespace {

namespace fs = std::filesystem;

fs::path prefix() { return fs::read_symlink("/proc/self/exe").parent_path().parent_path(); }

}  // namespace

fs::path agent_path() { return prefix() / "lib/stratrace/agent.so"; }

fs::path add_adapter_path() { return prefix() / "bin/stratrace-add-adapter"; }

std::vector<fs::path> adapter_folders() {
  std::vector<fs::path> folders;
  const char* data = std::getenv("XDG_DATA_HOME");
  const char* home = std::getenv("HOME");
  if (data != nullptr && *data != '\0') {
    folders.push_back(fs::path(data) / "stratrace/adapters");
  } else if (home != nullptr) {
    folders.push_back(fs::path(home) / ".local/share/stratrace/adapters");
  }
  folders.push_back(prefix() / "lib/stratrace/adapters");
  return folders;
}

}  // namespace stratrace::session
