// The tracer's end of wire/region.h.
#include "wire/region.h"

#include <unistd.h>

#include <csignal>
#include <thread>

#include "cli/commands.h"
#include "support/file.h"

namespace stratrace::cli {

int record_region(Arguments arguments) {
  const File program = File::duplicate(STDIN_FILENO, "the program's socket");
  if (char byte = 0; program.read({&byte, 1}) != 1) return 1;
  arguments.trace.ready_descriptor = File::duplicate(STDIN_FILENO, "").release();
  // The program has asked for this itself, so it waits as one that was launched does.
  arguments.trace.drop_when_full = arguments.trace.drop_when_full.value_or(false);
  std::thread([socket = File::duplicate(STDIN_FILENO, "")] {
    for (char byte = 0; read(socket.descriptor(), &byte, 1) < 0 && errno == EINTR;) {
    }
    kill(getpid(), SIGINT);
  }).detach();
  const int status = record(arguments);
  if (status == 0) program.write({&wire::kRegionSaved, 1});
  return status;
}

}  // namespace stratrace::cli
