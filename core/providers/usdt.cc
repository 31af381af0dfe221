// USDT probes: the providers that programs declare for themselves, as in myapp$target:::query-start.
#include <algorithm>
#include <filesystem>

#include "providers/dispatcher.h"
#include "syscalls/captures.h"
#include "views/text_output.h"
#include "wire/signature.h"

namespace stratrace::providers {
namespace {

// A description that could mean one of these waits for no program to declare it.
constexpr std::string_view kBuiltIn[] = {
    "cpc",         "dtrace", "fbt",       "io",      "lockstat",
    "perl",        "pid",    "plockstat", "proc",    "profile",
    "perl_dtrace", "sched",  "sdt",       "syscall", "perl_dtrace_execute"};

probes::UsdtRequest request_for(const d::Description& description) {
  return {description.provider, description.module, description.function, description.name, 0, 0, true};
}

// Those that the running processes have declared at run time are in memory files.
std::vector<Subject::Module> modules_of(Subject& subject) {
  std::vector<Subject::Module> modules = subject.modules();
  for (const int pid : subject.pids) {
    std::error_code gone;
    for (const auto& entry : std::filesystem::directory_iterator(fmt::format("/proc/{}/fd", pid), gone)) {
      const std::string target = std::filesystem::read_symlink(entry, gone);
      if (const std::string_view name = probes::provider_file_name(target); !name.empty())
        modules.push_back({entry.path(), {std::string(name)}});
    }
  }
  return modules;
}

class Usdt : public Provider {
  struct Known {
    probes::UsdtSite site;
    probes::ModuleNames module;
  };

  [[nodiscard]] bool claims(const d::Description& description) const override {
    if (description.provider.empty())  // Such as BEGIN, which must not cost a search of the program.
      return description.name.empty() || description.name.contains('-');
    return description.names_process() || description.provider.ends_with('*');
  }

  Match match(const d::Description& description, Subject& subject) override {
    is_recording_ = subject.is_recording;
    const auto could_mean = [&](std::string_view name) {
      return d::field_matches(description.provider, name);
    };
    const bool built_in = std::ranges::any_of(kBuiltIn, could_mean);
    if (built_in && d::is_literal(description.provider)) return {};
    std::set<d::ProbeName> found;
    for (const auto& [site, module] : sites_of(subject)) {
      if (request_for(description).matches(site, module))
        found.insert({site.provider, module.front(), site.function, site.name});
    }
    // An interpreter's own probes are all in files that it starts with, but a script may start another
    // program first.
    const bool interpreter = could_mean("python") || could_mean("ruby");
    const bool may_come =
        !interpreter || ((subject.is_script() || subject.is_recording) && d::is_literal(description.name) &&
                         !probes::is_call_probe(description.name));
    return {{found.begin(), found.end()}, !built_in && may_come, true};
  }

  const std::vector<Known>& sites_of(Subject& subject) {
    if (known_) return *known_;
    known_.emplace();
    for (const Subject::Module& module : modules_of(subject)) {
      try {
        elf::ElfFile file(File::open_for_reading(module.path));
        for (probes::UsdtSite& site : probes::read_usdt_sites(file))
          known_->push_back({std::move(site), module.names});
      } catch (const Error&) {
        continue;  // The session says why, should the module be loaded.
      }
    }
    return *known_;
  }

  void prepare(const Request& request, session::Options& options) override {
    probes::UsdtRequest wanted = request_for(request.description);
    for (const wire::CopyRule& copy : request.demands.copies) {
      if (copy.address.base != wire::Operand::Base::argument || copy.address.plus < 0)
        request.refuse_copies("a USDT probe copies only the memory that its arguments point to");
      (copy.is_string && copy.address.plus == 0 ? wanted.strings : wanted.blocks) |= 1U << copy.address.index;
    }
    options.captures.stacks.at_usdt |= request.wants_stack();
    arguments_read_ |= request.demands.arguments;
    options.captures.usdt.requests.push_back(std::move(wanted));
  }

  void event(const stitch::Event& event, d::Firing& firing) override {
    if (event.type != stitch::EventType::point || !event.function->is_usdt ||
        event.function->signature.empty())
      return;
    const std::string_view types = std::string_view(event.function->signature).substr(1);
    const size_t count = std::min(types.size(), event.arguments.size());
    // To read an argument that could not be had is a fault.
    const uint64_t missing = count < event.arguments.size() ? event.arguments[count] & arguments_read_ : 0;
    firing.arguments = event.arguments.first(std::min<size_t>(count, std::countr_zero(missing)));
    firing.rest_are_zero = missing == 0;

    size_t copies = 0;
    for (std::string_view rest = event.captures; const auto capture = syscalls::take_capture(rest);) {
      if (capture->argument >= count || copies == std::size(snapshots_)) break;
      const bool is_string = types[capture->argument] == static_cast<char>(wire::ValueType::string);
      using enum d::Snapshot::Next;
      snapshots_[copies++] = {event.arguments[capture->argument], capture->bytes,
                              !capture->readable ? unreadable
                              : is_string        ? nul
                                                 : not_captured};
    }
    firing.snapshots = {snapshots_, copies};
    fire(enablings_.get(*event.function, [this](const auto& probe) { return enablings_for(probe); }), firing);
  }

  d::Enablings enablings_for(const stitch::Function& probe) {
    const size_t colon = probe.name.find(':');
    const probes::UsdtSite site{probe.name.substr(0, colon), probe.name.substr(colon + 1), probe.site};
    probes::ModuleNames module{probe.module};
    for (const Known& known : *known_) {
      if (known.module.front() == probe.module) module = known.module;
    }
    if (dispatcher_->is_program(probe.module)) module.resize(probes::kNamesOfProgram);
    return enablings_named(
        [&](const d::Description& description) -> std::optional<d::ProbeName> {
          if (!request_for(description).matches(site, module)) return std::nullopt;
          met_.insert(&description);
          return d::ProbeName{site.provider, probe.module, site.function, site.name};
        },
        true);
  }

  // A recording does not say which probes were on and never fired.
  void finish() override {
    for (const Request& request : requests_) {
      if (!is_recording_ || met_.contains(&request.description)) continue;
      machine_->journal().say(
          fmt::format("the recording has no hit of {}; a probe that was not declared with Stratrace is "
                      "recorded only with -s or --usdt",
                      request.description.text));
    }
  }

  bool is_recording_ = false;
  std::set<const d::Description*> met_;
  std::optional<std::vector<Known>> known_;
  uint32_t arguments_read_ = 0;
  views::PerFunction<d::Enablings> enablings_;
  d::Snapshot snapshots_[USDT_MAX_ARGUMENTS] = {};
};

}  // namespace

std::unique_ptr<Provider> usdt_provider() { return std::make_unique<Usdt>(); }

}  // namespace stratrace::providers
