// syscall:::entry and return.
#include <algorithm>

#include "providers/dispatcher.h"
#include "providers/syscall_copies.h"
#include "views/text_output.h"

namespace stratrace::providers {
namespace {

// Solaris's names for calls that Linux has under another.
constexpr std::pair<std::string_view, std::string_view> kOtherNames[] = {
    {"execve", "exece"},  {"exit_group", "rexit"}, {"fork", "forkall"},  {"fork", "fork1"},
    {"open", "open64"},   {"creat", "creat64"},    {"stat", "stat64"},   {"lstat", "lstat64"},
    {"fstat", "fstat64"}, {"mmap", "mmap64"},      {"pread64", "pread"}, {"pwrite64", "pwrite"},
    {"lseek", "llseek"},  {"ppoll", "pollsys"}};

std::optional<d::ProbeName> probe_of(const d::Description& description, std::string_view call,
                                     const char* name) {
  if (description.names_process() || !d::field_matches(description.provider, "syscall") ||
      !d::field_matches(description.module, "") || !d::field_matches(description.name, name)) {
    return std::nullopt;
  }
  if (d::field_matches(description.function, call))
    return d::ProbeName{"syscall", "", std::string(call), name};
  if (!std::ranges::contains(kOtherNames,
                             std::pair<std::string_view, std::string_view>(call, description.function)))
    return std::nullopt;
  return d::ProbeName{"syscall", "", description.function, name};
}

template <typename Visit>
void for_each_probe(const d::Description& description, const Visit& visit) {
  for (uint32_t number = 0; number < SYSCALL_RULE_COUNT; ++number) {
    const syscalls::Syscall* call = syscalls::find(number);
    for (const char* name : {"entry", "return"}) {
      if (const auto probe = call != nullptr ? probe_of(description, call->name, name) : std::nullopt)
        visit(*call, *probe);
    }
  }
}

class Syscall : public Provider {
  [[nodiscard]] bool claims(const d::Description& description) const override {
    bool any = false;
    for_each_probe(description, [&](const auto& /*call*/, const auto& /*probe*/) { any = true; });
    return any;
  }

  Match match(const d::Description& description, Subject& /*subject*/) override {
    Match found;
    for_each_probe(description,
                   [&](const auto& /*call*/, const d::ProbeName& probe) { found.probes.push_back(probe); });
    return found;
  }

  void prepare(const Request& request, session::Options& options) override {
    options.syscall_layer = true;
    for_each_probe(request.description, [&](const syscalls::Syscall& call, const d::ProbeName& /*probe*/) {
      if (request.wants_stack()) options.captures.stacks.syscalls.insert(call.number);
    });
    if (request.demands.copies.empty()) return;
    // A variable may hold a different argument for each call, so each is planned by itself.
    for_each_probe(request.description, [&](const syscalls::Syscall& call, const d::ProbeName& probe) {
      d::Description exact = request.description;
      static_cast<d::ProbeName&>(exact) = probe;
      try {
        copies_.add(call, probe.name == "return",
                    d::plan_captures(request.program, request.clause, exact, *this), options);
      } catch (const d::CompileError& error) {
        // Of the calls that a glob matches, some may never have had a pointer saved.
        if (error.tag() != "D_COPY_UNPLANNED" || d::is_literal(request.description.function)) throw;
      }
    });
  }

  void event(const stitch::Event& event, d::Firing& firing) override {
    if (!firing.is_frame || event.function->layer != stitch::Layer::syscall) return;
    const EntryAndExit& site = sites_.get(*event.function, [this](const stitch::Function& call) {
      const auto enabled = [&](const char* name) {
        return enablings_named(
            [&](const d::Description& description) { return probe_of(description, call.name, name); }, false);
      };
      return EntryAndExit{enabled("entry"), enabled("return")};
    });
    firing.snapshots = copies_.snapshots(event);
    if (event.type == stitch::EventType::entry) {
      firing.arguments = event.arguments;
      fire(site.entry, firing);
    } else if (event.value) {
      // As the C library returns it.
      const uint64_t value = firing.thread->error_number != 0 ? ~uint64_t{0} : *event.value;
      const uint64_t arguments[] = {value, value};
      firing.arguments = arguments;
      fire(site.exit, firing);
    }
  }

  views::PerFunction<EntryAndExit> sites_;
  SyscallCopies copies_;
};

}  // namespace

std::unique_ptr<Provider> syscall_provider() { return std::make_unique<Syscall>(); }

}  // namespace stratrace::providers
