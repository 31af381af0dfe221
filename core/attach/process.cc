#include "attach/process.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <pwd.h>
#include <unistd.h>

#include <algorithm>
#include <cinttypes>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "support/text.h"
#include "wire/arena.h"

namespace stratrace::attach {
namespace {

using enum Refusal::Cause;

std::string text_of(const std::string& path) {
  std::ostringstream text;
  text << std::ifstream(path).rdbuf();
  return text.str();
}

std::vector<pid_t> numbered_entries(const std::string& folder) {
  std::vector<pid_t> ids;
  std::error_code gone;
  for (std::filesystem::directory_iterator at(folder, gone), end; at != end; at.increment(gone)) {
    if (const pid_t id = std::atoi(at->path().filename().c_str())) ids.push_back(id);
  }
  return ids;
}

// The kernel's reasons, in the order in which it tries them.
std::string why_forbidden(std::string_view status) {
  std::istringstream users{std::string(status_field(status, "Uid"))};
  for (uid_t user = 0; geteuid() != 0 && users >> user;) {
    if (user == getuid()) continue;
    const passwd* account = getpwuid(user);
    return fmt::format("it belongs to {}; run as that user, or as root",
                       account != nullptr ? account->pw_name : fmt::format("user {}", user));
  }
  const int scope = std::atoi(text_of("/proc/sys/kernel/yama/ptrace_scope").c_str());
  if (scope == 3) return "kernel.yama.ptrace_scope is 3, which forbids ptrace until the next boot";
  if (geteuid() == 0) return "this root lacks CAP_SYS_PTRACE; in a container, add that capability";
  if (scope != 0) {
    return fmt::format(
        "kernel.yama.ptrace_scope is {}, which keeps ptrace for root; run as root, or set it to 0", scope);
  }
  return "it is not dumpable, as after a change of user or group, so only root may ptrace it; run as root";
}

}  // namespace

const Region* region_at(const std::vector<Region>& regions, uint64_t address) {
  const auto found = std::partition_point(regions.begin(), regions.end(),
                                          [&](const Region& region) { return region.end <= address; });
  return found != regions.end() && found->holds(address) ? &*found : nullptr;
}

std::string proc_text(pid_t id, std::string_view name) {
  return text_of(fmt::format("/proc/{}/{}", id, name));
}

std::string_view status_field(std::string_view status, std::string_view name) {
  const std::string label = fmt::format("\n{}:\t", name);
  const size_t at = status.find(label);
  if (at == std::string_view::npos) return "";
  status.remove_prefix(at + label.size());
  return status.substr(0, status.find('\n'));
}

std::vector<pid_t> threads_of(pid_t pid) { return numbered_entries(fmt::format("/proc/{}/task", pid)); }

// Not every kernel has /proc/PID/task/TID/children.
std::vector<pid_t> children_of(pid_t pid) {
  std::vector<pid_t> children = numbered_entries("/proc");
  std::erase_if(children, [&](pid_t other) {
    const std::string stat = proc_text(other, "stat");
    const size_t name_end = stat.rfind(") ");
    return name_end == std::string::npos || stat[name_end + 2] == 'Z' ||
           std::atoi(&stat[name_end + 3]) != pid;
  });
  return children;
}

std::vector<Region> regions_of(pid_t pid) {
  std::vector<Region> regions;
  std::istringstream maps(proc_text(pid, "maps"));
  for (std::string line; std::getline(maps, line);) {
    Region& region = regions.emplace_back();
    char permissions[5] = {};
    int path_at = 0;
    // NOLINTNEXTLINE(cert-err34-c): the kernel wrote the numbers
    std::sscanf(line.c_str(), "%" SCNx64 "-%" SCNx64 " %4s %" SCNx64 " %*s %" SCNu64 " %n", &region.start,
                &region.end, permissions, &region.offset, &region.inode, &path_at);
    constexpr std::string_view kDeleted = " (deleted)";
    region.permissions = permissions;
    region.path = line.substr(path_at);
    if (region.path.ends_with(kDeleted)) region.path.resize(region.path.size() - kDeleted.size());
  }
  return regions;
}

bool shares_namespace(pid_t pid, std::string_view kind) {
  std::error_code unreadable;
  return std::filesystem::read_symlink(fmt::format("/proc/{}/ns/{}", pid, kind), unreadable) ==
         std::filesystem::read_symlink(fmt::format("/proc/self/ns/{}", kind), unreadable);
}

Process::Process(pid_t pid)
    : pid_(pid), memory_(open(fmt::format("/proc/{}/mem", pid).c_str(), O_RDWR | O_CLOEXEC)) {
  const int error = errno;
  const std::string status = proc_text(pid, "status");
  if (status.empty() || status_field(status, "State").starts_with('Z')) throw Refusal(gone, "it has exited");
  if (pid == getpid()) throw Refusal(other_tracer, "that is this tracer");
  if (status_field(status, "VmSize").empty()) throw Refusal(unsuitable, "it is a kernel thread");
  if (!memory_)
    throw Refusal(forbidden,
                  error == EACCES || error == EPERM ? why_forbidden(status) : std::strerror(error));
  if (const pid_t other = std::atoi(status_field(status, "TracerPid").data())) {
    const std::string name = proc_text(other, "comm");
    throw Refusal(forbidden, fmt::format("{} (process {}) holds it with ptrace; detach that first",
                                         printable(name.substr(0, name.find('\n'))), other));
  }
  if (status_field(status, "x86_Thread_features").contains("shstk"))
    throw Refusal(unsuitable, "it runs with a hardware shadow stack, which probes would trip");
}

bool Process::has_same_image() const {
  char byte = 0;
  return pread(memory_.descriptor(), &byte, 1, 0) != 0;  // Otherwise it fails, since nothing is mapped there.
}

bool Process::read(uint64_t address, std::span<char> bytes) const {
  return pread(memory_.descriptor(), bytes.data(), bytes.size(), static_cast<off_t>(address)) ==
         std::ssize(bytes);
}

bool Process::write(uint64_t address, std::string_view bytes) const {
  return pwrite(memory_.descriptor(), bytes.data(), bytes.size(), static_cast<off_t>(address)) ==
         std::ssize(bytes);
}

std::string Process::read_text(uint64_t address) const {
  char text[wire::kPageSize] = {};
  read(address, {text, sizeof text - 1});  // It may well end at an unmapped page.
  return text;
}

Process::Session Process::session() const {
  for (const Region& region : regions_of(pid_)) {
    if (region.path != "/memfd:stratrace" || region.offset != 0) continue;
    const uint32_t word = read<uint32_t>(region.start + offsetof(wire::Arena, tracer)).value_or(0);
    return {true, static_cast<pid_t>(word & FUTEX_TID_MASK)};
  }
  return {};
}

}  // namespace stratrace::attach
