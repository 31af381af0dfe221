#include "kernel/tracefs_claim.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <random>

#include "kernel/libtracefs.h"
#include "support/error.h"

namespace stratrace::kernel {
namespace {

namespace fs = std::filesystem;

// A journal is named for its instance, or is this.
const fs::path kJournals = "/run/stratrace";
constexpr char kTopLevel[] = "top-level";

// A mount of its own, attached nowhere, so that nothing is left behind.
File mount_tracefs() {
  File mount(open("/sys/kernel/tracing/instances/..", O_PATH | O_CLOEXEC));
  if (!mount) {
    const File context(checked(fsopen("tracefs", FSOPEN_CLOEXEC), "mount tracefs"));
    checked(fsconfig(context.descriptor(), FSCONFIG_CMD_CREATE, nullptr, nullptr, 0), "mount tracefs");
    mount = File(checked(fsmount(context.descriptor(), FSMOUNT_CLOEXEC, 0), "mount tracefs"));
  }
  tracefs_set_tracing_dir(fmt::format("/proc/self/fd/{}", mount.descriptor()).data());
  return mount;
}

std::string read_setting(tracefs_instance* instance, const std::string& file) {
  const std::unique_ptr<char, decltype(&std::free)> text(
      tracefs_instance_file_read(instance, file.c_str(), nullptr), std::free);
  const std::string_view value = text ? text.get() : "";
  return std::string(value.substr(0, value.find_last_not_of('\n') + 1));
}

bool write_setting(tracefs_instance* instance, const std::string& file, const std::string& value) {
  return (value.empty() ? tracefs_instance_file_clear(instance, file.c_str())
                        : tracefs_instance_file_write(instance, file.c_str(), value.c_str())) >= 0;
}

// Some files are not written as they read: "local [global] mono", "7 (expanded: 1408)" and "no pid".
std::string as_written(const std::string& text) {
  for (const auto& [before, after] : {std::pair<std::string_view, char>("[", ']'), {"expanded: ", ')'}}) {
    const size_t start = text.find(before);
    if (start != std::string::npos)
      return text.substr(start + before.size(), text.find(after, start) - start - before.size());
  }
  return text == "no pid" ? "" : text;
}

bool offers_function_graph(tracefs_instance* instance) {
  return read_setting(instance, "available_tracers").contains("function_graph");
}

bool top_level_is_idle() {
  const auto is_unset = [](const char* filter) {
    return read_setting(nullptr, filter).append("#").starts_with('#');
  };
  return read_setting(nullptr, "current_tracer") == "nop" && read_setting(nullptr, "set_event").empty() &&
         read_setting(nullptr, "set_ftrace_pid") == "no pid" && is_unset("set_ftrace_filter") &&
         is_unset("set_ftrace_notrace") && is_unset("set_graph_function") && is_unset("set_graph_notrace") &&
         read_setting(nullptr, "trace").contains("entries-written: 0/");
}

// Closed if another tracer holds it.
File lock_journal(const fs::path& path, int flags) {
  File journal(open(path.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC | flags, 0600), path);
  return journal && flock(journal.descriptor(), LOCK_EX | LOCK_NB) == 0 ? std::move(journal) : File();
}

void undo(const fs::path& journal) {
  if (journal.filename() != kTopLevel) {
    rmdir((fs::path(tracefs_tracing_dir()) / "instances" / journal.filename()).c_str());
  } else {
    std::vector<std::string> lines;
    std::ifstream in(journal);
    for (std::string line; std::getline(in, line);) lines.insert(lines.begin(), line);
    for (const std::string& line : lines)
      write_setting(nullptr, line.substr(0, line.find('=')), line.substr(line.find('=') + 1));
  }
  unlink(journal.c_str());
  rmdir(kJournals.c_str());
}

}  // namespace

TracefsClaim::TracefsClaim() : mount_(mount_tracefs()) {
  if (!offers_function_graph(nullptr)) {
    throw Error("this kernel does not offer ftrace's function_graph; it is built without it, or locked down");
  }
  claim_instance();
  if (instance_ == nullptr) claim_top_level();
}

void TracefsClaim::claim_instance() {
  const std::string name = fmt::format("stratrace-{:08x}", std::random_device()());
  mkdir(kJournals.c_str(), 0700);
  journal_ = lock_journal(kJournals / name, O_CREAT);
  checked(journal_.descriptor(), "write under /run");
  instance_ = tracefs_instance_create(name.c_str());
  if (instance_ == nullptr || !offers_function_graph(instance_)) release();
}

void TracefsClaim::claim_top_level() {
  mkdir(kJournals.c_str(), 0700);
  journal_ = lock_journal(kJournals / kTopLevel, O_CREAT);
  if (journal_ && top_level_is_idle()) return;
  release();
  throw Error(
      "something else is using ftrace, and this kernel has only one function_graph; try again when it is "
      "done");
}

TracefsClaim::~TracefsClaim() { release(); }

void TracefsClaim::release() {
  tracefs_instance_free(std::exchange(instance_, nullptr));
  if (journal_) undo(journal_.name());
  journal_ = {};
}

std::string TracefsClaim::read(const std::string& file) const { return read_setting(instance_, file); }

void TracefsClaim::set(const std::string& file, const std::string& value) {
  journal_.write(fmt::format("{}={}\n", file, as_written(read(file))));
  checked(write_setting(instance_, file, value) ? 0 : -1, fmt::format("set ftrace's {} to {}", file, value));
}

void restore_abandoned_tracefs() {
  std::error_code absent;
  for (const auto& entry : fs::directory_iterator(kJournals, absent)) {
    if (const File journal = lock_journal(entry.path(), 0)) {
      const File mount = mount_tracefs();
      undo(entry.path());
    }
  }
}

}  // namespace stratrace::kernel
