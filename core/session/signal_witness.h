// Telling a signal sent to the tracer alone from one sent to its whole process group.
//
// The program must get each exactly once, so only the first kind is passed on; but the two look alike to the
// receiver. The witness is an idle process in the same group. If it has the signal too, so has the program.
#pragma once

#include <sys/types.h>

#include "support/file.h"

namespace stratrace::session {

class SignalWitness {
 public:
  // Forks, so make it before any thread.
  SignalWitness();
  SignalWitness(const SignalWitness&) = delete;
  SignalWitness& operator=(const SignalWitness&) = delete;
  ~SignalWitness();

  // Asks about one arrival of `signal`.
  [[nodiscard]] bool also_received(int signal) const;
  // Lets it end while the tracer finishes.
  void dismiss() const;

 private:
  File socket_;
  pid_t pid_;
};

}  // namespace stratrace::session
