// A compiled D program whose descriptions have been matched with the providers.
#pragma once

#include "providers/provider.h"

namespace stratrace::providers {

class Script : d::ArgumentTypes {
 public:
  // A probe that a description matched before tracing started.
  struct Listed {
    d::ProbeName name;
    bool of_process;
    const d::Description* description;
    uint32_t clause;
  };

  // Throws CompileError. A description with a literal pid adds that process to `subject`.
  Script(const std::vector<d::Source>& sources, std::vector<std::string> arguments, const d::Options& options,
         Subject& subject);

  [[nodiscard]] const d::Program& program() const { return compilation_.program(); }
  [[nodiscard]] const std::vector<Listed>& probes() const { return probes_; }
  [[nodiscard]] size_t probe_count(size_t source) const { return counts_[source]; }
  // Throws CompileError if the script is of no use without a process, and has none.
  void require_target(bool only_to_list) const;

  // Adds all that the script needs to what a session is asked for. Throws CompileError.
  void prepare(session::Options& options);
  // What any of its clauses needs, once it has been prepared. See d::Need.
  [[nodiscard]] uint32_t needs() const { return needs_; }
  // Those that have clauses.
  [[nodiscard]] std::vector<Provider*> providers() const;

 private:
  [[nodiscard]] d::ArgumentType argument_type(const d::Description& description, size_t index) const override;
  void match(const d::Clause& clause, uint32_t index, const d::Description& description);
  void prepare_start(session::Options& options);

  Subject& subject_;
  std::vector<std::unique_ptr<Provider>> providers_ = all_providers();
  d::Compilation compilation_;
  std::vector<Listed> probes_;
  std::vector<size_t> counts_;
  uint32_t needs_ = 0;
  const d::Description* wants_target_ = nullptr;
};

}  // namespace stratrace::providers
