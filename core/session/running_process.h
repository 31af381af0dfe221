// A process that was running before the tracer. It is left untouched, so only the kernel programs see it.
#pragma once

#include <vector>

#include "collect/collector.h"
#include "session/target.h"

namespace stratrace::session {

class RunningProcess : public Target {
 public:
  explicit RunningProcess(pid_t pid);

  void add_notes(Notes& notes) const override;
  // Tells the collector what it has loaded, as image 0.
  void report_modules(collect::Collector& collector) const;
};

}  // namespace stratrace::session
