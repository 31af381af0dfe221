// The pid provider: the entry and return of any native function.
#include <algorithm>
#include <bit>

#include "probes/module_planner.h"
#include "providers/dispatcher.h"
#include "providers/native_snapshots.h"
#include "support/text.h"
#include "views/text_output.h"
#include "wire/glob.h"
#include "wire/signature.h"

namespace stratrace::providers {
namespace {

using Base = wire::Operand::Base;
using stitch::EventType;

constexpr size_t kArgumentCount = 12;
constexpr int64_t kWord = sizeof(uint64_t);

// Other systems' names for the C library, and for libraries whose functions glibc has taken in.
constexpr std::string_view kNamesOfLibc[] = {"libc-[0-9]*", "libSystem*", "libsystem_*"};
constexpr std::string_view kPartsOfLibc[] = {"libdl",     "libnsl", "libpthread", "librt",
                                             "libsocket", "libthr", "libthread"};

// A version in a library's name is another system's as often as not, so it is left out.
std::string module_glob(const d::Description& description) {
  const std::string& given = description.module;
  if (!d::is_literal(given)) return given.empty() ? "*" : given;
  const std::string_view stem = module_stem(std::string_view(given).substr(0, given.find(".dylib")));
  if (stem == "ld" || stem == "ld-elf" || stem == "dyld") return "ld-linux*";
  const bool is_part = !description.function.empty() && wire::any_glob_matches(kPartsOfLibc, stem);
  return is_part || wire::any_glob_matches(kNamesOfLibc, stem) ? "libc" : std::string(stem);
}

std::string function_glob(const d::Description& description) {
  return description.function.empty() ? "*" : description.function;
}
std::string glob_of(const d::Description& description) {
  return module_glob(description) + ":" + function_glob(description);
}

class Pid : public Provider {
  [[nodiscard]] bool claims(const d::Description& description) const override {
    // A bare `*` would mean every function of every process.
    return names_provider(description, "pid") && description.provider.starts_with("pid") &&
           (d::field_matches(description.name, "entry") || d::field_matches(description.name, "return"));
  }

  Match match(const d::Description& description, Subject& subject) override {
    Match found{.may_grow = true, .of_process = true};
    for (const Subject::Module& module : subject.modules()) {
      names_[module.names.front()] = module.names;
      if (!probes::module_matches(module_glob(description), module.names)) continue;
      if (d::is_literal(description.module) && !(description.module == "a.out" && subject.is_script()))
        found.may_grow = false;
      const auto [listing, added] = listings_.try_emplace({module.path, function_glob(description)});
      if (added) listing->second = probes::list_functions(module.path, module.names, glob_of(description));
      for (const std::string& function : listing->second) {
        for (const char* name : {"entry", "return"}) {
          if (d::field_matches(description.name, name))
            found.probes.push_back({"pid", module_shown(description, module.names.front()), function, name});
        }
      }
    }
    return found;
  }

  static std::string module_shown(const d::Description& description, const std::string& module) {
    return description.module == "a.out" ? description.module : module;
  }

  void prepare(const Request& request, session::Options& options) override {
    options.native_layer = true;
    const std::string glob = glob_of(request.description);
    if (!std::ranges::contains(options.native_globs, glob)) options.native_globs.push_back(glob);
    if (request.wants_stack()) options.captures.stacks.native_globs.insert(glob);
    for (const bool at_return : {false, true}) {
      if (!d::field_matches(request.description.name, at_return ? "return" : "entry")) continue;
      if (at_return && request.description.name == "return")
        request.refuse_arguments(~1U, "it would be the offset of the return instruction; the value is arg1");
      probes::NativeCapture capture{
          glob, at_return ? 0 : static_cast<size_t>(std::bit_width(request.demands.arguments)), {at_return}};
      std::vector<wire::CopyRule> rules = request.demands.copies;
      if (capture.arguments > wire::kArgumentRegisters) {
        const auto on_stack = static_cast<int64_t>(capture.arguments - wire::kArgumentRegisters);
        rules.push_back({{.base = Base::stack, .plus = kWord}, {.plus = on_stack * kWord}});
        capture.arguments = wire::kArgumentRegisters;
      }
      const auto is_lost = [](const wire::Operand& it) {
        return it.base == Base::entry_argument && it.index >= wire::kArgumentRegisters;
      };
      if (rules.size() > wire::kMaxCopies) request.refuse_copies("it makes too many");
      for (wire::CopyRule& rule : rules) {
        if (is_lost(rule.address))
          request.refuse_copies("only the first six arguments are kept until the return");
        if (is_lost(rule.size)) rule.size = {.plus = wire::kMaxCopySize};
        capture.copies.rules[capture.copies.count++] = rule;
      }
      options.captures.native.push_back(capture);
      if (probes::copy_lists(options.captures.native).size() > wire::kMaxCopyLists)
        request.refuse_copies(
            fmt::format("pid probes may copy in at most {} different ways", wire::kMaxCopyLists));
    }
  }

  void record(const recording::Record& record, d::Firing& firing) override {
    snapshots_.take(firing.thread->tid, record);
  }

  void event(const stitch::Event& event, d::Firing& firing) override {
    if (event.type == EventType::lost) snapshots_.forget();
    if (event.type > EventType::point || event.function->layer != stitch::Layer::native) return;
    const EntryAndExit& site =
        sites_.get(*event.function, [this](const auto& function) { return site_of(function); });
    firing.rest_are_zero = false;
    if (!snapshots_.empty()) [[unlikely]]
      firing.snapshots = snapshots_.claim(event);
    if (event.type != EventType::end) {
      firing.arguments =
          firing.snapshots.empty() ? event.arguments : with_stack_arguments(event, firing.snapshots);
      // Code that is not called has no return to end its indentation.
      firing.is_frame = true;
      fire(site.entry, firing);
    } else if (event.end == stitch::End::returned) {
      const uint64_t arguments[] = {0, event.value.value_or(0)};
      firing.arguments = {arguments, event.value ? 2U : 0U};
      fire(site.exit, firing);
    }
  }

  std::span<const uint64_t> with_stack_arguments(const stitch::Event& event,
                                                 std::span<const d::Snapshot> snapshots) {
    size_t size = 0;
    for (const d::Snapshot& snapshot : snapshots) {
      if (snapshot.address != event.stack_address + kWord || snapshot.bytes.size() <= size) continue;
      size = snapshot.bytes.copy(reinterpret_cast<char*>(arguments_ + wire::kArgumentRegisters),
                                 (kArgumentCount - wire::kArgumentRegisters) * kWord);
    }
    if (event.arguments.size() != wire::kArgumentRegisters) return event.arguments;
    std::ranges::copy(event.arguments, arguments_);
    return {arguments_, wire::kArgumentRegisters + size / kWord};
  }

  EntryAndExit site_of(const stitch::Function& function) {
    if (function.is_usdt) return {};
    probes::ModuleNames modules =
        names_.contains(function.module) ? names_[function.module] : probes::ModuleNames{function.module};
    if (dispatcher_->is_program(function.module)) modules.resize(probes::kNamesOfProgram);
    std::vector<std::string_view> names = split(function.aliases, ' ');
    names.insert(names.begin(), function.name);
    names.insert(names.end(), function.synonyms.begin(), function.synonyms.end());
    const auto enabled = [&](const char* name) {
      return enablings_named(
          [&](const d::Description& description) -> std::optional<d::ProbeName> {
            const auto found = std::ranges::find_if(names, [&](std::string_view one) {
              return !one.empty() && probes::function_matches(function_glob(description), one);
            });
            if (found == names.end() || !d::field_matches(description.name, name) ||
                !probes::module_matches(module_glob(description), modules)) {
              return std::nullopt;
            }
            return d::ProbeName{"pid", module_shown(description, function.module), std::string(*found), name};
          },
          true);
    };
    return {enabled("entry"), enabled("return")};
  }

  std::map<std::string, probes::ModuleNames> names_;  // By the first.
  std::map<std::pair<std::string, std::string>, std::vector<std::string>> listings_;
  views::PerFunction<EntryAndExit> sites_;
  NativeSnapshots snapshots_;
  uint64_t arguments_[kArgumentCount] = {};
};

}  // namespace

std::unique_ptr<Provider> pid_provider() { return std::make_unique<Pid>(); }

}  // namespace stratrace::providers
