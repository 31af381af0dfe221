#include "usdt/region.h"

#include <sched.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <csignal>

#include "usdt/package.h"
#include "wire/region.h"

namespace stratrace::usdt {
namespace {

// The tracer must not be the program's child, which a loop of wait() would wait for and a SIGCHLD handler
// hear of. So a go-between starts it. That one sends no signal as it ends, which also hides it from wait().
class GoBetween {
 public:
  GoBetween(const std::vector<std::string>& words, int socket, int messages) {
    for (const std::string& word : words) words_.push_back(const_cast<char*>(word.c_str()));
    words_.push_back(nullptr);
    posix_spawn_file_actions_init(&actions_);
    posix_spawn_file_actions_adddup2(&actions_, messages, STDERR_FILENO);
    posix_spawn_file_actions_adddup2(&actions_, messages, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions_, socket, STDIN_FILENO);
    posix_spawn_file_actions_addclosefrom_np(&actions_, STDERR_FILENO + 1);
    posix_spawnattr_init(&attributes_);
    sigset_t all;
    sigfillset(&all);
    posix_spawnattr_setsigdefault(&attributes_, &all);
    // In a session of its own, it outlasts a Ctrl-C that the program handles.
    posix_spawnattr_setflags(&attributes_,
                             POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSID);
  }
  GoBetween(const GoBetween&) = delete;
  GoBetween& operator=(const GoBetween&) = delete;
  ~GoBetween() {
    posix_spawn_file_actions_destroy(&actions_);
    posix_spawnattr_destroy(&attributes_);
  }

  // Returns the tracer's pid.
  pid_t run() {
    std::vector<char> stack(64 << 10);
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);  // The program's handlers must not run in it.
    const int child = clone(start_tracer, stack.data() + stack.size(), CLONE_VM | CLONE_VFORK, this);
    if (child < 0) error_ = errno;
    if (child > 0) waitpid(child, nullptr, static_cast<int>(__WCLONE));
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
    if (error_ != 0) throw std::system_error(error_, std::generic_category(), "cannot run " + command_path());
    return tracer_;
  }

 private:
  static int start_tracer(void* self) {
    auto& it = *static_cast<GoBetween*>(self);
    it.error_ = posix_spawn(&it.tracer_, command_path().c_str(), &it.actions_, &it.attributes_,
                            it.words_.data(), environ);
    return 0;
  }

  std::vector<char*> words_;
  posix_spawn_file_actions_t actions_{};
  posix_spawnattr_t attributes_{};
  pid_t tracer_ = 0;
  int error_ = 0;
};

}  // namespace

Region::Region(const std::string& file, const std::vector<std::string>& options)
    : messages_(memfd_create("stratrace messages", MFD_CLOEXEC), "make a memory file") {
  std::vector<std::string> words{"stratrace", "record", wire::kRegionOption, "-p", std::to_string(owner_),
                                 "-o",        file};
  words.insert(words.end(), options.begin(), options.end());
  for (const std::string& word : words) {
    if (word.contains('\0')) throw std::invalid_argument("a file name or option holds a NUL");
  }
  if (file == "-") throw std::invalid_argument("a recording needs a file's name");
  pid_t tracer = 0;
  {
    int ends[2] = {-1, -1};
    socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends);
    socket_ = Descriptor(ends[0], "make a socket");
    tracer = GoBetween(words, Descriptor(ends[1], "make a socket").get(), messages_.get()).run();
  }
  prctl(PR_SET_PTRACER, tracer);  // Yama lets only ancestors attach unbidden. Without Yama this fails.
  say();
  if (hear() != wire::kRegionBegun) fail();
}

Region::~Region() {
  attempt([this] { stop(); });
}

void Region::stop() {
  if (!socket_ || getpid() != owner_) return;
  say();
  const int outcome = hear();
  socket_ = {};
  if (outcome != wire::kRegionSaved) fail();
}

// These two stay out of the trace.

void Region::say() const { sys::own(SYS_sendto, socket_.get(), "", 1, MSG_NOSIGNAL); }

int Region::hear() const {
  char byte = 0;
  long size = 0;
  do {
    size = sys::own(SYS_read, socket_.get(), &byte, 1);
  } while (size == -EINTR);
  return size == 1 ? byte : -1;
}

void Region::fail() const {
  // Its last line says why.
  std::string text(2000, '\0');
  const off_t start = std::max<off_t>(lseek(messages_.get(), 0, SEEK_END) - std::ssize(text), 0);
  text.resize(std::max<ssize_t>(pread(messages_.get(), text.data(), text.size(), start), 0));
  text.erase(text.find_last_not_of('\n') + 1);
  text.erase(0, text.rfind('\n') + 1);
  throw std::runtime_error(
      text.empty() || text.contains(": attached to ") ? "stratrace: the tracer was killed" : text);
}

}  // namespace stratrace::usdt
