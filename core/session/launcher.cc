#include "session/launcher.h"

#include <fcntl.h>
#include <grp.h>
#include <pwd.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "collect/unseen.h"
#include "inject/injection.h"
#include "support/error.h"
#include "support/text.h"

namespace stratrace::session {

struct Launcher::Outcome {
  int exec_error;
  int user_error;
  bool refused;
  wire::Unseen refusal;
};

namespace {

// As the shell's.
constexpr int kCannotRun = 126;
constexpr int kNotFound = 127;

// 0, or why the file cannot be run.
int runnable(const std::string& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) return errno;
  if (S_ISDIR(status.st_mode)) return EISDIR;
  return access(path.c_str(), X_OK) == 0 ? 0 : errno;
}

Error cannot_run(const std::string& path, int error) {
  return Error(fmt::format("cannot run {}: {}", printable(path), std::strerror(error)),
               error == ENOENT ? kNotFound : kCannotRun);
}

std::string locate(const std::string& name) {
  if (name.contains('/')) {
    if (const int error = runnable(name)) throw cannot_run(name, error);
    return name;
  }
  const char* search = std::getenv("PATH");
  std::string forbidden;
  for (const std::string_view folder : split(search != nullptr ? search : "/bin:/usr/bin", ':')) {
    std::string path = fmt::format("{}/{}", folder.empty() ? "." : folder, name);
    const int error = runnable(path);
    if (error == 0) return path;
    if (error == EACCES && forbidden.empty() && access(path.c_str(), F_OK) == 0) forbidden = path;
  }
  if (!forbidden.empty()) throw cannot_run(forbidden, EACCES);
  throw Error(fmt::format("cannot run {}: there is no such command on the PATH", printable(name)), kNotFound);
}

Account find_account(const std::string& name) {
  const passwd* entry = getpwnam(name.c_str());
  if (entry == nullptr) throw Error(fmt::format("--user {}: there is no such user", printable(name)), 2);
  if (geteuid() != 0 && entry->pw_uid != geteuid()) {
    throw Error(fmt::format("--user {}: only root can launch a program as someone else", printable(name)), 2);
  }
  return {entry->pw_name, entry->pw_dir, entry->pw_uid, entry->pw_gid};
}

bool become(const Account& account) {
  return account.uid == geteuid() ||
         (initgroups(account.name.c_str(), account.gid) == 0 && setgid(account.gid) == 0 &&
          setuid(account.uid) == 0 && setenv("HOME", account.home.c_str(), 1) == 0 &&
          setenv("USER", account.name.c_str(), 1) == 0 && setenv("LOGNAME", account.name.c_str(), 1) == 0);
}

}  // namespace

Command::Command(std::vector<std::string> words, const std::optional<std::string>& user)
    : arguments(std::move(words)), path(locate(arguments.front())) {
  if (user) account = find_account(*user);
}

Launcher::Launcher(const Command& command, const wire::Rendezvous& rendezvous)
    : command_(command), outcome_(Mapping::shared(sizeof(Outcome))) {
  int ends[2];
  checked(pipe2(ends, O_CLOEXEC), "create a pipe");
  const File waiting_end(ends[0]);
  gate_ = File(ends[1], "the launcher's pipe");
  if (const pid_t child = checked(fork(), "start a process"); child != 0) {
    adopt(child);
    return;
  }

  gate_ = {};
  Outcome& outcome = *outcome_.as<Outcome>();
  for (char word = 0; word != '!';) {
    if (read(waiting_end.descriptor(), &word, 1) != 1) _exit(kCannotRun);
  }
  if (command.account && !become(*command.account)) {
    outcome.user_error = errno;
    _exit(kCannotRun);
  }
  const auto exec = [&](const char* path, const std::vector<const char*>& arguments) {
    sys::Mapping storage;
    const inject::Injection injection(rendezvous, {AT_FDCWD, path, 0}, environ, storage);
    outcome.refused = injection.refusal().has_value();
    outcome.refusal = injection.refusal().value_or(wire::Unseen{});
    const char* const* environment = injection.environment() != nullptr ? injection.environment() : environ;
    execve(path, const_cast<char* const*>(arguments.data()), const_cast<char* const*>(environment));
    return errno;
  };
  std::vector<const char*> arguments;
  arguments.reserve(command.arguments.size() + 2);
  for (const std::string& word : command.arguments) arguments.push_back(word.c_str());
  arguments.push_back(nullptr);
  int error = exec(command_.path.c_str(), arguments);
  if (error == ENOEXEC) {  // As execvp does, take it for a shell script.
    arguments[0] = command_.path.c_str();
    arguments.insert(arguments.begin(), "/bin/sh");
    error = exec(arguments[0], arguments);
  }
  outcome.exec_error = error;
  _exit(kCannotRun);
}

void Launcher::nudge() const { gate_.write("?"); }

void Launcher::release() const { gate_.write("!"); }

void Launcher::check_outcome() const {
  const Outcome& outcome = *outcome_.as<Outcome>();
  if (outcome.user_error != 0)
    throw Error(fmt::format("cannot change user: {}", std::strerror(outcome.user_error)));
  if (outcome.exec_error == ENOENT) {
    throw Error(fmt::format("cannot run {}: the interpreter that it names does not exist; check its #! line, "
                            "and that the line does not end in a carriage return",
                            printable(command_.path)),
                kNotFound);
  }
  if (outcome.exec_error != 0) throw cannot_run(command_.path, outcome.exec_error);
}

void Launcher::add_notes(Notes& notes) const {
  const Outcome& outcome = *outcome_.as<Outcome>();
  if (outcome.refused) collect::note_unseen(notes, outcome.refusal, command_.path);
}

void Launcher::pass_on(int signal) const {
  if (!witness_.also_received(signal) || getpgid(pid()) != getpgrp()) kill(pid(), signal);
}

int Launcher::reap() const {
  int status = 0;
  waitpid(pid(), &status, 0);
  witness_.dismiss();
  return status;
}

}  // namespace stratrace::session
