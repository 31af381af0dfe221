#include "session/signal_witness.h"

#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "support/error.h"

namespace stratrace::session {
namespace {

[[noreturn]] void bear_witness(int socket) {
  // `pkill stratrace` is meant for the tracer alone.
  prctl(PR_SET_NAME, "signal-witness");
  dup2(socket, STDIN_FILENO);
  closefrom(STDIN_FILENO + 1);
  for (char signal = 0; read(STDIN_FILENO, &signal, 1) == 1;) {
    sigset_t wanted;
    sigemptyset(&wanted);
    sigaddset(&wanted, signal);
    // A supervisor may be signalling the group's members one at a time.
    const timespec patience{0, 20'000'000};
    const char received = sigtimedwait(&wanted, nullptr, &patience) == signal ? 1 : 0;
    if (write(STDIN_FILENO, &received, 1) != 1) break;
  }
  _exit(0);
}

}  // namespace

SignalWitness::SignalWitness() {
  int ends[2];
  checked(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends), "create a socket pair");
  socket_ = File(ends[0], "the signal witness");
  const File far_end(ends[1]);
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  sigprocmask(SIG_SETMASK, &all, &before);
  pid_ = fork();
  if (pid_ == 0) bear_witness(far_end.descriptor());
  sigprocmask(SIG_SETMASK, &before, nullptr);
  checked(pid_, "start a process");
}

void SignalWitness::dismiss() const { kill(pid_, SIGKILL); }

SignalWitness::~SignalWitness() {
  dismiss();
  waitpid(pid_, nullptr, 0);
}

bool SignalWitness::also_received(int signal) const {
  char byte = static_cast<char>(signal);
  return send(socket_.descriptor(), &byte, 1, MSG_NOSIGNAL) == 1 && socket_.read({&byte, 1}) == 1 &&
         byte != 0;
}

}  // namespace stratrace::session
