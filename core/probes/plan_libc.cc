// A step of the build: `plan-libc LIBC SOURCE` writes the source of built_in_plan().
#include <fmt/format.h>

#include "probes/stored_plan.h"

int main(int /*count*/, char** words) try {
  using namespace stratrace;
  probes::Selection selection(true, {});
  probes::FunctionTable functions;
  Notes notes;
  const probes::Goals goals{selection, functions, nullptr, false, notes};
  probes::ModulePlanner planner(std::make_unique<elf::ElfFile>(File::open_for_reading(words[1])),
                                {"libc.so.6"}, goals);
  std::string stored = store_plan(planner.plan({}), planner.file(), functions);
  if (!notes.lines().empty()) stored.clear();  // Each run must come to say those.
  std::string literal;
  for (const uint8_t byte : stored) literal += fmt::format("\\{:o}", byte);
  File::create_private(words[2]).write(fmt::format(
      "#include <string_view>\n"
      "namespace stratrace::probes {{ std::string_view built_in_plan() {{ return {{\"{}\", {}}}; }} }}\n",
      literal, stored.size()));
} catch (const std::exception& error) {
  fmt::print(stderr, "plan-libc: {}\n", error.what());
  return 1;
}
