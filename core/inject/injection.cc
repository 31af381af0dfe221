#include "inject/injection.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "abi/machine.h"

namespace stratrace::inject {
namespace {

using wire::Unseen;

constexpr std::string_view kPreload = "LD_PRELOAD=";
constexpr int kMaxInterpreters = 5;  // The kernel's limit on nested #! lines.

struct Verdict {
  bool loads_agent = false;
  std::optional<Unseen> refusal;
};

// Whether the loader would run in secure mode, in which it ignores the preload.
bool is_privileged(int file, const struct stat& status) {
  const long user = sys::own(SYS_getuid);
  const long group = sys::own(SYS_getgid);
  constexpr mode_t kSetGroup = S_ISGID | S_IXGRP;
  const long new_user = (status.st_mode & S_ISUID) != 0 ? status.st_uid : sys::own(SYS_geteuid);
  const long new_group = (status.st_mode & kSetGroup) == kSetGroup ? status.st_gid : sys::own(SYS_getegid);
  return new_user != user || new_group != group ||
         (user != 0 && sys::own(SYS_fgetxattr, file, "security.capability", nullptr, 0) > 0);
}

Verdict judge_elf(int file, const Elf64_Ehdr& header) {
  if (header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_machine != machine::kElfMachine) {
    return {false, Unseen::foreign_program};
  }
  for (unsigned i = 0; i < header.e_phnum; ++i) {
    Elf64_Phdr segment{};
    sys::own(SYS_pread64, file, &segment, sizeof segment, header.e_phoff + i * sizeof segment);
    if (segment.p_type != PT_INTERP) continue;
    char name[machine::kLoaderName.size()] = {};
    sys::own(SYS_pread64, file, name, sizeof name, segment.p_offset + segment.p_filesz - 1 - sizeof name);
    if (std::string_view(name, sizeof name) == machine::kLoaderName) return {true, {}};
    return {false, Unseen::foreign_program};
  }
  return {false, Unseen::static_program};
}

// Cuts the interpreter's path out of a #! line, in place.
const char* interpreter_of(char* line) {
  char* start = line + 2;
  while (*start == ' ' || *start == '\t') ++start;
  char* end = start;
  while (*end != '\0' && *end != ' ' && *end != '\t' && *end != '\n') ++end;
  *end = '\0';
  return start;
}

Verdict judge(Program program) {
  ShortText<32> by_descriptor;
  struct stat status{};
  // The kernel has vouched for the path's memory before it is read here.
  if (sys::own(SYS_newfstatat, program.folder, program.path, &status, program.flags) < 0) return {};
  if (program.path == nullptr || program.path[0] == '\0') {
    by_descriptor << "/proc/self/fd/" << static_cast<unsigned>(program.folder);
    program = {AT_FDCWD, by_descriptor.c_str(), 0};
  }
  union {
    char text[257];
    Elf64_Ehdr elf;
  } start{};
  for (int depth = 0; depth <= kMaxInterpreters; ++depth) {
    if (sys::own(SYS_newfstatat, program.folder, program.path, &status, 0) < 0 || !S_ISREG(status.st_mode) ||
        (status.st_mode & (S_IXUSR | S_IXGRP | S_IXOTH)) == 0) {
      return {};
    }
    const sys::Descriptor file(sys::own(SYS_openat, program.folder, program.path, O_RDONLY | O_CLOEXEC));
    if (!file) return {false, Unseen::unreadable_program};
    start = {};
    sys::own(SYS_pread64, file.get(), start.text, sizeof start.text - 1, 0);
    if (std::memcmp(start.text, ELFMAG, SELFMAG) == 0) {
      if (is_privileged(file.get(), status)) return {false, Unseen::privileged_program};
      return judge_elf(file.get(), start.elf);
    }
    if (start.text[0] != '#' || start.text[1] != '!') return {false, Unseen::foreign_program};
    program = {AT_FDCWD, interpreter_of(start.text), 0};
  }
  return {};
}

// A copy that survives exec, numbered high enough that the loader's descriptors are numbered as ever.
sys::Descriptor inheritable(int descriptor) {
  sys::Descriptor copy(sys::own(SYS_fcntl, descriptor, F_DUPFD, 60));
  return copy ? std::move(copy) : sys::Descriptor(sys::own(SYS_fcntl, descriptor, F_DUPFD, 3));
}

char* put(char* to, std::string_view text) {
  std::memcpy(to, text.data(), text.size());
  return to + text.size();
}

int take_number(const char*& text) {
  int number = 0;
  for (; *text >= '0' && *text <= '9'; ++text) number = number * 10 + (*text - '0');
  ++text;
  return number;
}

}  // namespace

Injection::Injection(const wire::Rendezvous& rendezvous, const Program& program,
                     const char* const* environment, sys::Mapping& storage) {
  const Verdict verdict = judge(program);
  refusal_ = verdict.refusal;
  if (!verdict.loads_agent) return;

  size_t count = 0;
  std::string_view preload;
  for (; environment != nullptr && environment[count] != nullptr; ++count) {
    const std::string_view entry = environment[count];
    if (entry.starts_with(kPreload)) preload = entry.data() + kPreload.size();
    // The loader is asked to list the program's libraries, and would list the agent.
    if (entry.starts_with("LD_TRACE_LOADED_OBJECTS=")) return;
    if (entry.starts_with(wire::kAgentVariable)) {
      refusal_ = Unseen::nested_tracer;
      return;
    }
  }

  ShortText<48> library;
  const bool connected = connect(rendezvous);
  library << wire::kLibraryFolder << static_cast<unsigned>(library_.get());
  storage = sys::Mapping((count + 3) * sizeof(char*) + preload.size() + 256);
  if (!connected || !storage || sys::own(SYS_faccessat, AT_FDCWD, library.c_str(), R_OK) < 0) {
    socket_ = {};
    library_ = {};
    refusal_ = Unseen::tracer_unreachable;
    return;
  }

  // The loader obeys the last LD_PRELOAD, so the program's own entry stays where it is.
  auto** entries = storage.as<const char*>();
  std::copy_n(environment, count, entries);
  char* text = reinterpret_cast<char*>(entries + count + 3);
  entries[count] = text;
  text = put(put(put(put(text, kPreload), library.view()), ":"), preload) + 1;
  entries[count + 1] = text;
  ShortText<48> descriptors;
  descriptors << wire::kAgentVariable << static_cast<unsigned>(socket_.get()) << ","
              << static_cast<unsigned>(library_.get());
  put(text, descriptors.view());
  environment_ = entries;
}

bool Injection::connect(const wire::Rendezvous& rendezvous) {
  Connection tracer(rendezvous);
  const Answer answer = tracer.ask({.ask = wire::Ask::library});
  if (!answer.ok) return false;
  socket_ = inheritable(tracer.socket());
  library_ = inheritable(answer.descriptors[0].get());
  return socket_ && library_;
}

sys::Descriptor take_injection(char** environment) {
  size_t count = 0;
  while (environment != nullptr && environment[count] != nullptr) ++count;
  if (count < 2 || !std::string_view(environment[count - 1]).starts_with(wire::kAgentVariable)) return {};
  const char* numbers = environment[count - 1] + sizeof wire::kAgentVariable - 1;
  sys::Descriptor socket(take_number(numbers));
  const sys::Descriptor library(take_number(numbers));

  for (size_t i = count - 2; i < count; ++i) std::memset(environment[i], 0, std::strlen(environment[i]));
  // Some runtimes find the auxiliary vector by walking past the environment's terminator. The two freed
  // words become an entry that they skip.
  environment[count - 2] = nullptr;
  environment[count - 1] = reinterpret_cast<char*>(AT_IGNORE);
  return socket;
}

}  // namespace stratrace::inject
