#include "session/installation.h"

#include "elf/elf_file.h"
#include "support/error.h"
#include "support/text.h"
#include "wire/version.h"

namespace stratrace::session {
namespace {

namespace fs = std::filesystem;

fs::path prefix() {
  const fs::path above = fs::read_symlink("/proc/self/exe").parent_path().parent_path();
  // Package installers make copies of the links in lib/stratrace/bin.
  return fs::exists(above / "agent.so") ? above.parent_path().parent_path() : above;
}

}  // namespace

fs::path agent_path() {
  static const fs::path path = [] {
    fs::path agent = prefix() / "lib/stratrace/agent.so";
    const elf::ElfFile file(File::open_for_reading(agent));
    const auto notes = file.notes(wire::kVersionSection, wire::kVersionOwner, wire::kProtocolVersion);
    const std::string_view version = notes.empty() ? "unknown" : notes[0].substr(0, notes[0].find('\0'));
    if (version != STRATRACE_VERSION) {
      throw Error(fmt::format("this is version {}, but its agent {} is version {}; install Stratrace again",
                              STRATRACE_VERSION, printable(agent.native()), printable(version)));
    }
    return agent;
  }();
  return path;
}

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
