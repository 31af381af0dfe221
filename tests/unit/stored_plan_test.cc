#include "probes/stored_plan.h"

#include <dlfcn.h>
#include <gnu/libc-version.h>

#include <catch2/catch.hpp>
#include <filesystem>

namespace stratrace::stored_plan_test {
namespace {

const char* libc_path() {
  Dl_info found{};
  REQUIRE(dladdr(gnu_get_libc_version(), &found) != 0);
  return found.dli_fname;
}

// What one run of the tracer has.
struct Run {
  explicit Run(std::string_view stored, const std::vector<std::string>& globs = {}, bool live = false)
      : selection(true, globs), goals{selection, functions, nullptr, false, notes, live, stored} {}

  probes::Selection selection;
  probes::FunctionTable functions;
  Notes notes;
  probes::Goals goals;
  probes::ModulePlanner libc{
      std::make_unique<elf::ElfFile>(File::open_for_reading(libc_path())), {"libc.so.6"}, goals};
};

TEST_CASE("a stored plan stands for a fresh one, and only where that would be the same") {
  Run build("");
  const probes::Plan& fresh = build.libc.plan({});
  const std::string stored = store_plan(fresh, build.libc.file(), build.functions);
  const auto is_restored = [](const probes::Plan& plan) { return plan.patches && !plan.set; };

  Run later(stored);
  const probes::Plan& restored = later.libc.plan({});
  REQUIRE(is_restored(restored));
  const patcher::Placement placement{0x7f0000000000, 0x7f0001000000, {1, 2, 3, 4}, {}, true};
  const auto bytes = [&](const probes::Plan& plan) {
    const patcher::Assembly placed = plan.patches->place(placement);
    return placed.trampolines + std::string(bytes_in(std::span(placed.patches))) +
           std::string(bytes_in(std::span(placed.landmarks)));
  };
  CHECK((bytes(restored) == bytes(fresh)));
  REQUIRE(build.functions.find(1000));
  for (uint32_t id = 1; id < 5000; ++id) REQUIRE((later.functions.find(id) == build.functions.find(id)));

  const uint64_t breakpoint = fresh.patches->unplaced.patches.front().address;
  CHECK(!is_restored(later.libc.plan({.untouchable = {breakpoint}})));
  CHECK(!is_restored(Run(stored, {"libc.so*:open"}).libc.plan({})));
  CHECK(!is_restored(Run(stored, {}, true).libc.plan({})));

  const auto* file = build.libc.file().segments().front().bytes.data();
  std::string edited(reinterpret_cast<const char*>(file), std::filesystem::file_size(libc_path()));
  const auto restores_for = [&] {
    const File copy = File::in_memory("libc");
    copy.write(edited);
    probes::FunctionTable functions;
    return restore_plan(stored, elf::ElfFile(copy), functions).has_value();
  };
  CHECK(restores_for());
  edited[build.libc.file().file_offset(breakpoint)] ^= 1;
  CHECK(!restores_for());

  Run crowded(stored);
  crowded.functions.intern({0, "another function"});
  CHECK(!is_restored(crowded.libc.plan({})));
}

}  // namespace
}  // namespace stratrace::stored_plan_test
