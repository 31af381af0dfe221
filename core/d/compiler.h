// Scripts into a checked program.
#pragma once

#include "d/program.h"
#include "d/reader.h"

namespace stratrace::d {

// What `args[N]` is.
enum class ArgumentType : uint8_t {
  int64,
  int32,
  string,          // The address of a string that is captured with the event.
  lasting_string,  // The address of a string that any later clause can copy too.
  process,         // A pid, which stands for a `psinfo_t *`.
  thread,          // A tid, which stands for an `lwpsinfo_t *`.
};

// What the compiler needs to know of the providers.
class ArgumentTypes {
 public:
  virtual ~ArgumentTypes() = default;
  [[nodiscard]] virtual ArgumentType argument_type(const Description& description, size_t index) const = 0;
};

class Compilation {
 public:
  // `arguments` are $1 and so on. Throws CompileError.
  Compilation(const std::vector<Source>& sources, std::vector<std::string> arguments, const Options& options,
              const ArgumentTypes& argument_types);

  [[nodiscard]] const Program& program() const { return *program_; }

 private:
  Options options_;
  Reader reader_;
  std::optional<Program> program_;
};

}  // namespace stratrace::d
