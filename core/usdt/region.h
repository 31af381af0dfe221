// Recording a region of the calling process, by having `stratrace record -p` attach to it.
#pragma once

#include <sys/types.h>

#include <vector>

#include "usdt/descriptor.h"

namespace stratrace::usdt {

class Region {
 public:
  // Returns once the tracer is recording. Throws std::runtime_error, in the tracer's words, if it cannot.
  Region(const std::string& file, const std::vector<std::string>& options);
  Region(const Region&) = delete;
  Region& operator=(const Region&) = delete;
  ~Region();

  // Returns once the file is complete, and throws if it is not. It does nothing the second time, or in a
  // forked child.
  void stop();

 private:
  void say() const;
  // The tracer's next byte, or -1 if it has gone.
  [[nodiscard]] int hear() const;
  [[noreturn]] void fail() const;

  pid_t owner_ = getpid();
  Descriptor socket_;
  Descriptor messages_;
};

}  // namespace stratrace::usdt
