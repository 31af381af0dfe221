// What a script is run on, as far as that can be known before tracing starts.
#pragma once

#include <optional>

#include "probes/selection.h"

namespace stratrace::providers {

class Subject {
 public:
  struct Module {
    std::string path;
    probes::ModuleNames names;
  };

  Subject(std::vector<std::string> its_command, std::vector<int> its_pids, bool recorded, bool listed = false)
      : command(std::move(its_command)),
        pids(std::move(its_pids)),
        is_recording(recorded),
        is_listed(listed) {}

  std::vector<std::string> command;
  std::vector<int> pids;
  bool is_recording;
  bool is_listed;  // Its probes are to be listed, and not traced.

  [[nodiscard]] bool exists() const { return !command.empty() || !pids.empty() || is_recording; }
  // The program, and then the libraries that it has or will start with. None for a recording.
  const std::vector<Module>& modules();
  // Then the program that matters may be one that its interpreter goes on to exec.
  bool is_script() {
    modules();
    return is_script_;
  }

 private:
  void list_for_command();
  void list_for_process(int pid);

  std::optional<std::vector<Module>> modules_;
  bool is_script_ = false;
};

}  // namespace stratrace::providers
