#include "support/child.h"

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "support/error.h"
#include "support/file.h"
#include "support/text.h"

namespace stratrace {
namespace {

std::string contents_of(const File& file) {
  std::string text(lseek(file.descriptor(), 0, SEEK_END), '\0');
  lseek(file.descriptor(), 0, SEEK_SET);
  text.resize(file.read(text));
  return text;
}

}  // namespace

int run_child(const std::vector<std::string>& command, std::array<int, 3> streams) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (int stream = 0; stream < std::ssize(streams); ++stream)
    posix_spawn_file_actions_adddup2(&actions, streams[stream], stream);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t signals;
  sigemptyset(&signals);
  posix_spawnattr_setsigmask(&attributes, &signals);
  sigfillset(&signals);
  posix_spawnattr_setsigdefault(&attributes, &signals);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);

  std::vector<char*> words(command.size() + 1);
  for (size_t i = 0; i < command.size(); ++i) words[i] = const_cast<char*>(command[i].c_str());
  pid_t child = 0;
  const int error = posix_spawnp(&child, words[0], &actions, &attributes, words.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  posix_spawnattr_destroy(&attributes);
  if (error != 0) throw Error(fmt::format("cannot run {}: {}", printable(command[0]), std::strerror(error)));
  int status = 0;
  TEMP_FAILURE_RETRY(waitpid(child, &status, 0));
  return status;
}

Captured capture_child(const std::vector<std::string>& command, std::string_view input) {
  const File in = File::in_memory("stdin");
  const File out = File::in_memory("stdout");
  const File errors = File::in_memory("stderr");
  in.write(input);
  lseek(in.descriptor(), 0, SEEK_SET);
  const int status = run_child(command, {in.descriptor(), out.descriptor(), errors.descriptor()});
  return {status, contents_of(out), contents_of(errors)};
}

}  // namespace stratrace
