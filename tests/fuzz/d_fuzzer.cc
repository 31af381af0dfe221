// A libFuzzer target for D: whatever the text, it is refused with a CompileError, or it compiles and runs.
#include "d/capture_plan.h"
#include "d/machine.h"

namespace {

using namespace stratrace::d;

struct Anything : ArgumentTypes {
  [[nodiscard]] ArgumentType argument_type(const Description& description, size_t index) const override {
    return static_cast<ArgumentType>((description.name.size() + index) %
                                     (static_cast<size_t>(ArgumentType::thread) + 1));
  }
};

struct Silence : Console {
  void print(std::string_view /*text*/) override {}
  void say(std::string_view /*line*/) override {}
  void run_command(const std::string& /*command*/) override {}
  void truncate_output() override {}
};

void run(const Program& program) {
  const Probe probe{{"pid", "a.out", "main", "entry"}, 1, true};
  Enablings enablings;
  for (const Clause& clause : program.clauses) {
    for (const Description& description : clause.descriptions)
      plan_captures(program, clause, description, Anything());
    enablings.push_back({&probe, static_cast<uint32_t>(enablings.size()), 1, 0});
  }
  Silence console;
  Machine machine(program, console);
  machine.set_error_clauses({enablings.begin(), enablings.begin() + (enablings.empty() ? 0 : 1)});
  Thread thread{std::make_shared<Process>()};
  const uint64_t arguments[] = {0x10000, 8, machine.memory().make_lasting("name"), ~uint64_t{0}};
  const Snapshot snapshots[] = {{0x10000, "some of the target's memory", Snapshot::Next::not_captured}};
  for (uint64_t lane = 1; lane <= 2; ++lane)
    machine.fire(enablings, {lane, &thread, lane, 0, true, arguments, true, snapshots});
  machine.finish();
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const Options options{.destructive = true, .allow_unused_arguments = true};
  try {
    run(Compilation({{"fuzz", {data, data + size}}}, {"1", "text"}, options, Anything()).program());
  } catch (const CompileError&) {
    return 0;
  }
  return 0;
}
